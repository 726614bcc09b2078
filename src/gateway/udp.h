// The guest's UDP: DNS is answered, what an address rule allows is relayed, and the rest is
// refused.
#pragma once

#include <map>

#include "gateway/gateway.h"

namespace space::gateway {

class UdpService {
 public:
  // The sockets are launcher::OpenDatagramSockets'.
  UdpService(Gateway* gateway, Fd from_guest, Fd to_guest);

 private:
  using Key = std::pair<uint16_t, policy::Endpoint>;  // The guest's port, and where it sends to.
  struct Mapping {
    std::optional<AsyncFd> socket;
    std::vector<std::string> early;  // Sent before there was a socket.
    Log::Flow* flow = nullptr;
    Deadline last_active = After(0ms);
  };

  Task<> ReceiveAll();
  void Handle(const Key& key, std::string_view data);
  Task<> AnswerDns(Key key, std::string query);
  Task<> Relay(Key key);
  Async<> Connect(Mapping* mapping, Grant* grant);
  static void Send(Mapping& mapping, std::string_view data);
  void Reply(const Key& key, std::string_view data);
  void Refuse(const Key& key);
  policy::Decision Describe(const Key& key) const;

  Gateway* gateway_;
  AsyncFd from_guest_;
  Fd to_guest_;
  std::unique_ptr<char[]> buffer_;
  uint16_t last_packet_id_ = 0;
  std::map<Key, Mapping> mappings_;
  TaskGroup tasks_;
};

}  // namespace space::gateway
