// The server's side of the launcher's socket.
#pragma once

#include <vector>

#include "base/fd.h"
#include "io/thread_pool.h"
#include "launcher/protocol.h"
#include "wire/packet.h"

namespace space::jail {

class LauncherClient {
 public:
  explicit LauncherClient(Fd socket);

  // `attachments` receive the descriptors that come with the reply.
  template <typename Request>
  Async<typename Request::Reply> Call(Request request, std::vector<int> fds = {},
                                      std::vector<Fd*> attachments = {}) {
    std::string message = wire::RequestPacket(request);
    const auto exchange =
        launcher::Deferred<Request> ? &LauncherClient::ExchangeDeferred : &LauncherClient::Exchange;
    CO_TRY_ASSIGN(
        const std::string reply,
        co_await (this->*exchange)(std::move(message), std::move(fds), std::move(attachments)));
    co_return wire::Decode<typename Request::Reply>(reply);
  }

 private:
  Async<std::string> Exchange(std::string message, std::vector<int> fds,
                              std::vector<Fd*> attachments);
  Async<std::string> ExchangeDeferred(std::string message, std::vector<int> fds,
                                      std::vector<Fd*> attachments);

  Fd socket_;
  Semaphore under_way_;
  // Enough to keep the launcher busy. Any other request waits for at most this many forks.
  Semaphore submitting_{4};
  ThreadPool thread_{1};
};

}  // namespace space::jail
