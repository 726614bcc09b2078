#include "dialer/dial.h"

#include <algorithm>

#include "base/crypto.h"
#include "dialer/aliases.h"
#include "dialer/own_addresses.h"
#include "dialer/resolver.h"
#include "http/reader.h"
#include "io/socket.h"
#include "policy/reserved.h"

namespace space::dialer {
namespace {

using policy::Address;
using policy::Endpoint;
using policy::Reach;
using policy::Traffic;

constexpr Duration kConnectTimeout = 15s;
constexpr Duration kTimeoutWithMoreToTry = 4s;
constexpr size_t kTriesPerFamily = 3;

Async<Fd> ConnectDirectly(Endpoint to, bool udp, Duration timeout) {
  sockaddr_storage storage{};
  const socklen_t size = to.Fill(&storage);
  const auto* address = reinterpret_cast<const sockaddr*>(&storage);
  if (udp) {
    CO_TRY_ASSIGN(Fd fd,
                  OwnFd(socket(address->sa_family, SOCK_DGRAM | SOCK_NONBLOCK, 0), "socket"));
    CO_TRY(CheckSystem(connect(fd.get(), address, size), "connecting to ", to.ToString()));
    co_return fd;
  }
  const auto stream = co_await ConnectTo(address, size, After(timeout));
  if (!stream) co_return stream.error().In(to.ToString()).As(ErrorKind::kUnavailable);
  EnableOption((*stream)->fd().get(), SOL_SOCKET, SO_KEEPALIVE);
  co_return (*stream)->fd().Release();
}

// Stops reading at the first blank line, because what follows the proxy's reply is tunnel data.
class HeadOnly final : public Stream {
 public:
  explicit HeadOnly(Stream* below) : below_(below) {}

  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override {
    return below_->ReadSome(buffer.first(1), deadline);
  }
  Async<> Write(std::string_view data, Duration timeout) override {
    return below_->Write(data, timeout);
  }
  void ShutdownWrite() override { below_->ShutdownWrite(); }
  void Close() override { below_->Close(); }

 private:
  Stream* below_;
};

Async<Fd> ConnectByProxy(const Proxy* proxy, std::string target) {
  Result<Fd> socket = co_await DialUnchecked(proxy->host, proxy->port);
  if (!socket) co_return socket.error().In("the upstream proxy");
  SocketStream stream(co_await asio::this_coro::executor, std::move(*socket));
  http::Fields headers = {{"Host", target}};
  if (!proxy->credentials.empty())
    headers.emplace_back("Proxy-Authorization", "Basic " + ToBase64(proxy->credentials));
  CO_TRY_ASSIGN(const std::string request, http::FormatRequestHead("CONNECT", target, headers));
  CO_TRY(co_await stream.Write(request, kConnectTimeout));
  HeadOnly head_only(&stream);
  http::ResponseReader reader(&head_only);
  const Result<http::Head> reply = co_await reader.ReadHead(After(kConnectTimeout));
  if (!reply) co_return reply.error().In("the upstream proxy").As(ErrorKind::kUnavailable);
  if (reply->status / 100 != 2)
    co_return MakeError(ErrorKind::kUnavailable, "the upstream proxy answered ", reply->status);
  co_return stream.fd().Release();
}

// Whether no policy can allow it.
bool IsOutOfReach(const Settings& settings, Address address, uint16_t port) {
  const Reach reach = policy::ReachOf(address, settings.reachable_private, settings.extra_private);
  if (reach == Reach::kPrivate || (reach == Reach::kPublic && IsOnOwnNetwork(address))) return true;
  const bool closed_if_own = reach == Reach::kPublic || port == settings.api_port;
  return closed_if_own && (IsOwnAddress(address) ||
                           (address != address.Unwrapped() && IsOwnAddress(address.Unwrapped())));
}

bool IsListed(const Settings& settings, Address address) {
  return policy::ReachOf(address, settings.reachable_private) == Reach::kListed;
}

// Returns the rule that refuses this address, or an empty string if it is allowed.
std::string RefusalOf(const Settings& settings, const policy::Policy& policy, const Dial& request,
                      Address address, bool approved) {
  const Traffic traffic = request.udp ? Traffic::kUdp : Traffic::kUndecided;
  if (const auto verdict =
          policy.Decide({request.name, address, request.port, traffic, "", "", approved});
      !verdict.allow) {
    return verdict.rule;
  }
  if (request.udp && request.port == 443) return "quic";
  if (IsOutOfReach(settings, address, request.port)) return "private";
  return request.udp && settings.proxy && !IsListed(settings, address) ? "udp" : "";
}

// Picks a few addresses of each family. IPv4 comes first, because more hosts can reach it.
std::vector<Address> FirstOfEachFamily(const std::vector<Address>& addresses) {
  std::vector<Address> few;
  for (const bool v4 : {true, false}) {
    const size_t most = few.size() + kTriesPerFamily;
    for (const Address& each : addresses) {
      if (each.is_v4() == v4 && few.size() < most) few.push_back(each);
    }
  }
  return few;
}

}  // namespace

Async<Connection> DialFor(const Settings* settings, const policy::Policy* policy, Dial request,
                          bool approved) {
  if (request.port == 0) co_return MakeError(ErrorKind::kInvalid, "there is no port 0");
  const std::optional<Proxy>& proxy = settings->proxy;
  std::vector<Address> addresses = {request.address};
  if (!request.name.empty()) {
    CO_TRY_ASSIGN(request.name, policy::ParseName(request.name));
    const policy::Attempt by_name{.name = request.name,
                                  .port = request.udp ? uint16_t{0} : request.port,
                                  .approved = approved && !request.udp};
    if (const auto verdict = policy->Decide(by_name); !verdict.allow)
      co_return Connection{{verdict.rule}};
    if (proxy && settings->proxy_resolves && !request.udp && !policy->DeniesAddresses()) {
      CO_TRY_ASSIGN(Fd socket,
                    co_await ConnectByProxy(&*proxy, StrCat(request.name, ':', request.port)));
      co_return Connection{.socket = std::move(socket)};
    }
    CO_TRY_ASSIGN(addresses, co_await Resolve(request.name, settings->resolvers));
  }

  addresses = FirstOfEachFamily(addresses);
  std::optional<Error> failure;
  Dialled refusal;
  for (const Address& address : addresses) {
    if (std::string rule = RefusalOf(*settings, *policy, request, address, approved);
        !rule.empty()) {
      if (!refusal.address) refusal = {std::move(rule), address};
      continue;
    }
    const Endpoint to{address, request.port};
    const bool direct = !proxy || IsListed(*settings, address);
    const bool last = &address == &addresses.back();
    Result<Fd> socket = co_await (
        direct ? ConnectDirectly(to, request.udp, last ? kConnectTimeout : kTimeoutWithMoreToTry)
               : ConnectByProxy(&*proxy, to.ToString()));
    if (socket) co_return Connection{{.address = address}, std::move(*socket)};
    if (!failure) failure = socket.error();
  }
  if (failure) co_return *failure;
  co_return Connection{refusal};
}

Async<Fd> DialPublic(const Settings* settings, std::string name, uint16_t port) {
  const policy::Policy open{.default_allow = true};
  CO_TRY_ASSIGN(Connection made, co_await DialFor(settings, &open, {.name = name, .port = port}));
  if (made.socket) co_return std::move(made.socket);
  co_return MakeError(ErrorKind::kForbidden, "the address of ", name,
                      " is private, and not in egress.reachable_private");
}

Async<Records> LookUpFor(const Settings* settings, const policy::Policy* policy, LookUp request) {
  CO_TRY_ASSIGN(const std::string name, policy::ParseName(request.name));
  if (policy::NameOf(request.type).empty())
    co_return MakeError(ErrorKind::kInvalid, "only SRV, TXT and MX records are looked up");
  if (const auto verdict = policy::DecideLookup(*policy, name, request.type); !verdict.allow)
    co_return Records{verdict.rule};
  // Such a host may have no resolver, and apt would wait for this at each run.
  if (settings->proxy_resolves) co_return Records();
  const std::string subject(policy::SubjectOf(name, request.type));
  CO_TRY_ASSIGN(std::vector<Address> addresses,
                co_await ResolveIfAny(subject, settings->resolvers));
  addresses = FirstOfEachFamily(addresses);
  const auto is_private = [settings](Address each) { return IsOutOfReach(*settings, each, 53); };
  if (!addresses.empty() && std::ranges::all_of(addresses, is_private))
    co_return Records{"private"};
  if (const auto verdict = policy::DecideLookup(*policy, name, request.type); !verdict.allow)
    co_return Records{verdict.rule};
  CO_TRY_ASSIGN(const std::string reply,
                co_await QueryRecords(name, request.type, settings->resolvers));
  co_return ScreenRecords(*policy, request.type, reply);
}

bool IsPublic(const Settings& settings, Endpoint to) {
  return !IsListed(settings, to.address) && !IsOutOfReach(settings, to.address, to.port);
}

Async<Fd> DialUnchecked(std::string host, uint16_t port) {
  CO_TRY_ASSIGN(const std::vector<Address> addresses, co_await Resolve(std::move(host), {}));
  Result<Fd> socket;
  for (const Address& address : FirstOfEachFamily(addresses)) {
    socket = co_await ConnectDirectly({address, port}, false, kTimeoutWithMoreToTry);
    if (socket) break;
  }
  co_return socket;
}

}  // namespace space::dialer
