// What a replica and a worker tell each other about a relayed request, in one header each way. Each
// removes any such header from what it passes on, so neither a client nor a guest can write one.
// Words that a release does not know are ignored.
#pragma once

#include <string>

#include "base/id.h"

namespace space::api::fleet {

inline constexpr std::string_view kNoteHeader = "Space-Relay";

struct RequestNote {
  std::string client;  // Its IP address.
  bool secure = false;
  SandboxId sandbox;      // If set, only its owner may serve the request.
  uint64_t room_mib = 0;  // If set, only a worker that can start so large a VM without a wait.
  std::string id;         // A UUID that the replica has logged it under.

  std::string ToString() const;
  static RequestNote Parse(std::string_view text);
  bool operator==(const RequestNote&) const = default;
};

struct ResponseNote {
  bool declined = false;  // With 421: the request's note ruled this worker out. Nothing was done.
  bool departed = false;  // The sandbox was here when the request came, and is no longer.
  bool known = false;     // The client has proved who it is.

  std::string ToString() const;
  static ResponseNote Parse(std::string_view text);
  bool operator==(const ResponseNote&) const = default;
};

}  // namespace space::api::fleet
