// Accepts the guest's TCP connections, limits their number, and ends those that stay idle.
#pragma once

#include <list>

#include "gateway/client.h"

namespace space::gateway {

class TcpService {
 public:
  explicit TcpService(Gateway* gateway) : gateway_(gateway), tasks_(gateway->executor) {}

  void Listen(Fd listener);
  // The kernel then refuses connections.
  void StopListening();
  bool listening() const { return listener_ != nullptr; }

 private:
  struct Entry {
    Entry(Gateway* gateway, Fd socket, policy::Endpoint to)
        : client(gateway, std::move(socket), to) {}

    Client client;
    uint64_t activity = 0;
    Deadline quiet_since = After(0ms);
  };

  Task<> AcceptAll(std::shared_ptr<AsyncFd> listener);
  Task<> Serve(std::list<Entry>::iterator entry);
  Task<> Sweep();

  Gateway* gateway_;
  std::shared_ptr<AsyncFd> listener_;
  std::list<Entry> entries_;
  bool sweeping_ = false;
  TaskGroup tasks_;
};

}  // namespace space::gateway
