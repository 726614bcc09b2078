#include "dialer/resolver.h"

#include <ares.h>
#include <sys/epoll.h>

#include "base/units.h"
#include "io/stream.h"

// Debian 12's c-ares lacks the replacements for the deprecated calls that are used here.
#pragma clang diagnostic ignored "-Wdeprecated-declarations"

namespace space::dialer {
namespace {

using policy::Address;

constexpr Duration kTimeout = 10s;
constexpr size_t kLargestReply = 16 * kKiB;
constexpr int kInternetClass = 1;

struct Lookup {
  std::optional<int> status;
  std::vector<Address> addresses;
  std::string reply;

  bool is_conclusive() const {
    return status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND;
  }
};

void OnSocket(void* epoll, ares_socket_t socket, int readable, int writable) {
  const int fd = static_cast<AsyncFd*>(epoll)->get();
  epoll_event event{(readable != 0 ? EPOLLIN : 0U) | (writable != 0 ? EPOLLOUT : 0U),
                    {.fd = socket}};
  epoll_ctl(fd, EPOLL_CTL_DEL, socket, nullptr);
  if (event.events != 0) epoll_ctl(fd, EPOLL_CTL_ADD, socket, &event);
}

void OnAnswer(void* context, int status, int /*timeouts*/, ares_addrinfo* answer) {
  auto* lookup = static_cast<Lookup*>(context);
  lookup->status = status;
  if (answer == nullptr) return;
  for (const ares_addrinfo_node* node = answer->nodes; node != nullptr; node = node->ai_next)
    lookup->addresses.push_back(policy::Endpoint::From(node->ai_addr).address);
  ares_freeaddrinfo(answer);
}

void OnRecords(void* context, int status, int /*timeouts*/, unsigned char* reply, int size) {
  auto* lookup = static_cast<Lookup*>(context);
  lookup->status = status;
  if (status == ARES_SUCCESS) lookup->reply.assign(reinterpret_cast<const char*>(reply), size);
}

// Looks up addresses if there is no `type`. Each lookup has its own c-ares channel, and therefore
// its own source port.
Async<Lookup> RunLookup(std::string name, std::optional<policy::RecordType> type,
                        std::vector<policy::Endpoint> resolvers) {
  CO_TRY_ASSIGN(Fd sockets, OwnFd(epoll_create1(EPOLL_CLOEXEC), "epoll"));
  AsyncFd epoll(co_await asio::this_coro::executor, std::move(sockets));
  Lookup lookup;
  ares_options options{.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                       .timeout = 1500,
                       .tries = 3,
                       .lookups = const_cast<char*>("fb"),
                       .sock_state_cb = OnSocket,
                       .sock_state_cb_data = &epoll};
  ares_channel opened = nullptr;
  int status = ares_init_options(&opened, &options,
                                 ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                     ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
  const std::unique_ptr<ares_channeldata, void (*)(ares_channel)> channel(opened, ares_destroy);
  std::vector<std::string> servers;
  for (const policy::Endpoint& each : resolvers) servers.push_back(each.ToString());
  if (status == ARES_SUCCESS && !servers.empty())
    status = ares_set_servers_ports_csv(opened, Join(servers, ",").c_str());

  if (status == ARES_SUCCESS) {
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    if (type) {
      ares_query(opened, name.c_str(), kInternetClass, static_cast<int>(*type), OnRecords, &lookup);
    } else {
      ares_getaddrinfo(opened, name.c_str(), nullptr, &hints, OnAnswer, &lookup);
    }
    for (const Deadline deadline = After(kTimeout); !lookup.status && !Passed(deadline);) {
      epoll_event event{};
      if (epoll_wait(epoll.get(), &event, 1, 0) <= 0)
        std::ignore = co_await epoll.WaitReadable(After(250ms));
      // If there was no event, this call makes c-ares resend the queries that timed out.
      ares_process_fd(opened, (event.events & ~EPOLLOUT) != 0 ? event.data.fd : ARES_SOCKET_BAD,
                      (event.events & EPOLLOUT) != 0 ? event.data.fd : ARES_SOCKET_BAD);
    }
    status = lookup.status.value_or(ARES_ETIMEOUT);
  }
  // A copy, because destroying the channel calls back into `lookup`.
  co_return Lookup{status, lookup.addresses, lookup.reply};
}

Error Unresolved(const std::string& name, const Lookup& lookup) {
  const int status = lookup.status.value_or(ARES_ETIMEOUT);
  return MakeError(ErrorKind::kUnavailable, "the host cannot resolve ", name, ": ",
                   ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
}

}  // namespace

Async<std::vector<Address>> Resolve(std::string name, std::vector<policy::Endpoint> resolvers) {
  if (const auto literal = Address::Parse(name)) co_return std::vector{*literal};
  CO_TRY_ASSIGN(const Lookup lookup, co_await RunLookup(name, std::nullopt, std::move(resolvers)));
  if (lookup.addresses.empty()) co_return Unresolved(name, lookup);
  co_return lookup.addresses;
}

Async<std::vector<Address>> ResolveIfAny(std::string name,
                                         std::vector<policy::Endpoint> resolvers) {
  CO_TRY_ASSIGN(const Lookup lookup, co_await RunLookup(name, std::nullopt, std::move(resolvers)));
  if (!lookup.is_conclusive()) co_return Unresolved(name, lookup);
  co_return lookup.addresses;
}

Async<std::string> QueryRecords(std::string name, policy::RecordType type,
                                std::vector<policy::Endpoint> resolvers) {
  CO_TRY_ASSIGN(const Lookup lookup, co_await RunLookup(name, type, std::move(resolvers)));
  if (!lookup.is_conclusive()) co_return Unresolved(name, lookup);
  if (lookup.reply.size() > kLargestReply)
    co_return MakeError(ErrorKind::kTooLarge, "the records of ", name, " exceed 16 KiB");
  co_return lookup.reply;
}

}  // namespace space::dialer
