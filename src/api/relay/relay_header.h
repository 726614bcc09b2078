// What a replica and a worker tell each other about a relayed request, in one header each way. Each
// removes any such header from what it passes on, so neither a client nor a guest can write one.
// Words that a release does not know are ignored.
#pragma once

#include <string>

#include "base/id.h"

namespace space::api::relay {

inline constexpr std::string_view kRelayHeader = "Space-Relay";

struct RelayRequestHeader {
  std::string client;  // Its IP address.
  bool secure = false;
  SandboxId sandbox;      // If set, only its owner may serve the request.
  uint64_t room_mib = 0;  // If set, only a worker that can start so large a VM without a wait.
  std::string id;         // A UUID that the replica has logged it under.

  std::string ToString() const;
  static RelayRequestHeader Parse(std::string_view text);
  bool operator==(const RelayRequestHeader&) const = default;
};

struct RelayResponseHeader {
  bool declined = false;  // With 421: the request's header ruled this worker out. Nothing was done.
  bool departed = false;  // The sandbox was here when the request came, and is no longer.
  bool known = false;     // The client has proved who it is.

  std::string ToString() const;
  static RelayResponseHeader Parse(std::string_view text);
  bool operator==(const RelayResponseHeader&) const = default;
};

}  // namespace space::api::relay
