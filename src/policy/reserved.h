// The addresses that no policy can allow.
#pragma once

#include <vector>

#include "policy/address.h"

namespace space::policy {

// What the gateway gives a guest for a name. They mean nothing outside its sandbox.
inline constexpr Range kStandIns = {Address::FromV4(0xc612'0000), 96 + 15};  // 198.18.0.0/15

enum class Reach : uint8_t {
  kPublic,   // If the host does not turn out to have it itself.
  kListed,   // The operator made it reachable.
  kPrivate,  // Also loopback, link-local, cloud metadata and the like.
};
Reach ReachOf(Address address, const std::vector<Range>& listed);

}  // namespace space::policy
