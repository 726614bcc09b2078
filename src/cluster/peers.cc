#include "cluster/peers.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "cluster/calls.h"
#include "io/socket.h"

namespace space::cluster {
namespace {

// Shorter than a server keeps an idle connection, so that this side is the one to close.
constexpr Duration kIdleLimit = 5min;
constexpr Duration kSweepInterval = 10s;
// About ten seconds: the first retransmission comes after 200 ms, and each delay doubles.
constexpr int kMostRetransmissions = 6;
// A connection that takes longer to open releases its slot, as its worker may be gone.
constexpr Duration kSlotTimeout = 100ms;

std::string NameOf(std::string_view id) { return StrCat(id, ".cluster.space.internal"); }

// No data is expected on an idle connection, so a readable one has been closed.
bool IsQuiet(SocketStream* stream) {
  pollfd socket{.fd = stream->fd().get(), .events = POLLIN | POLLRDHUP};
  return socket.fd >= 0 && poll(&socket, 1, 0) == 0;
}

Task<bool> IsBehind() {
  const Deadline soon = After(1ms);
  co_await Yield();
  co_return Passed(soon);
}

// Takes only numeric addresses, because resolving a name would block the event loop.
Async<std::unique_ptr<SocketStream>> Dial(std::string address, Deadline deadline) {
  CO_TRY_ASSIGN(const HostPort parsed, HostPort::Parse(address));
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(parsed.host.c_str(), StrCat(parsed.port).c_str(), &hints, &found) != 0)
    co_return MakeError(ErrorKind::kInvalid, Quote(parsed.host), " is not an IP address");
  const std::shared_ptr<addrinfo> owned(found, freeaddrinfo);
  co_return co_await ConnectTo(found->ai_addr, found->ai_addrlen, deadline);
}

}  // namespace

bool Link::IsLost() const {
  tcp_info info{};
  socklen_t size = sizeof(info);
  return getsockopt(socket->fd().get(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         info.tcpi_retransmits >= kMostRetransmissions;
}

void ProbeWhenSilent(int socket) {
  EnableOption(socket, SOL_SOCKET, SO_KEEPALIVE);
  for (const auto& [option, value] :
       {std::pair<int, int>{TCP_KEEPIDLE, 5}, {TCP_KEEPINTVL, 2}, {TCP_KEEPCNT, 3}}) {
    setsockopt(socket, IPPROTO_TCP, option, &value, sizeof(value));
  }
}

Result<std::unique_ptr<Peers>> Peers::Make(tls::Authority root, std::string_view id) {
  TRY_ASSIGN(std::unique_ptr<tls::Mutual> mutual, tls::Mutual::Make(std::move(root), NameOf(id)));
  return std::make_unique<Peers>(std::move(mutual));
}

std::unique_ptr<Link> Peers::TakeIdle(const Peer& worker) {
  const auto found = idle_.find(worker);
  while (found != idle_.end() && !found->second.empty()) {
    std::unique_ptr<Link> link = std::move(found->second.back());
    found->second.pop_back();
    --idle_count_;
    if (!Passed(link->idle_until) && IsQuiet(link->socket.get())) return link;
  }
  return nullptr;
}

// A handshake costs as much as ten requests, so if every waiting request made one, the backlog
// would never clear. Handshakes wait for a slot, and most callers get an idle connection meanwhile.
Async<std::unique_ptr<Link>> Peers::Connect(Peer worker, Deadline deadline) {
  if (std::unique_ptr<Link> link = TakeIdle(worker)) co_return std::move(link);
  const Deadline insists_at = After(0ms) + (deadline - After(0ms)) / 2;
  Semaphore::Permit slot;
  for (Duration pause = 5ms; !slot; pause = std::min(2 * pause, kSlotTimeout)) {
    if (Passed(deadline))
      co_return MakeError(ErrorKind::kCapacity, "too many connections are being made");
    // If this process's own event loop is the bottleneck, another connection would not help.
    if (idle_.contains(worker) && !Passed(insists_at) && co_await IsBehind()) {
      co_await Sleep(pause);
    } else {
      slot = co_await opening_.Acquire(After(pause));
    }
    if (std::unique_ptr<Link> link = TakeIdle(worker)) co_return std::move(link);
  }

  asio::steady_timer limit(co_await asio::this_coro::executor, kSlotTimeout);
  if (!slow_->contains(worker)) {
    limit.async_wait([slot, worker, slow = slow_](const boost::system::error_code& cancelled) {
      if (!cancelled) slow->insert(worker);
    });
  }
  slot.reset();
  // Allow at least a second, because an aborted handshake wastes its cost and must be repeated.
  CO_TRY_ASSIGN(std::unique_ptr<Link> link, co_await Open(worker, std::max(deadline, After(1s))));
  slow_->erase(worker);
  co_return std::move(link);
}

Async<std::unique_ptr<Link>> Peers::Open(Peer worker, Deadline deadline) {
  CO_TRY_ASSIGN(const std::shared_ptr<SocketStream> socket,
                co_await Dial(worker.address, deadline));
  ProbeWhenSilent(socket->fd().get());
  CO_TRY_ASSIGN(std::shared_ptr<Stream> stream,
                co_await tls_->Connect(socket, NameOf(worker.id), deadline));
  co_return std::make_unique<Link>(std::move(worker), socket, std::move(stream));
}

void Peers::Keep(std::unique_ptr<Link> link) {
  if (Passed(sweep_at_)) {
    sweep_at_ = After(kSweepInterval);
    if (slow_->size() > kIdleInAll) slow_->clear();
    for (auto& [peer, links] : idle_)
      idle_count_ -= std::erase_if(links, [](const auto& old) { return Passed(old->idle_until); });
    std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
  }
  std::vector<std::unique_ptr<Link>>& links = idle_[link->peer];
  if (links.size() >= kIdleForEach || idle_count_ >= kIdleInAll) return;
  link->reader.Shrink();
  link->idle_until = After(kIdleLimit);
  links.push_back(std::move(link));
  ++idle_count_;
}

Async<std::pair<int, std::string>> Peers::Post(Peer worker, std::string target, std::string body,
                                               Deadline deadline) {
  const http::Fields headers = {{"Host", worker.address}, {"Content-Length", StrCat(body.size())}};
  CO_TRY_ASSIGN(std::string bytes, http::FormatRequestHead("POST", target, headers));
  bytes += body;
  CO_TRY_ASSIGN(std::unique_ptr<Link> link, co_await Connect(std::move(worker), deadline));
  if (Passed(deadline)) {
    Keep(std::move(link));
    co_return MakeError(ErrorKind::kTimeout, "no connection came in time");
  }
  const Duration left = std::chrono::ceil<Duration>(deadline - After(0ms));
  CO_TRY(co_await link->stream->Write(bytes, std::min<Duration>(left, 1min)));
  CO_TRY(co_await link->reader.WaitForMessage(deadline));
  CO_TRY_ASSIGN(const http::Head head, co_await link->reader.ReadHead(deadline));
  CO_TRY_ASSIGN(std::string reply, co_await link->reader.ReadWholeBody(kMaxCallBytes, deadline));
  if (head.keep_alive) Keep(std::move(link));
  co_return std::pair(head.status, std::move(reply));
}

Async<json::object> Peers::Call(Peer worker, std::string name, json::object arguments,
                                Deadline deadline) {
  const auto reply =
      co_await Post(worker, StrCat(kCallPath, name), ToJson(std::move(arguments)), deadline);
  if (!reply) co_return reply.error().In(StrCat("worker ", worker.id)).As(ErrorKind::kUnavailable);
  co_return Calls::ReadReply(reply->first, reply->second);
}

}  // namespace space::cluster
