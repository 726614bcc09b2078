// The addresses that no policy can allow.
#pragma once

#include <vector>

#include "policy/address.h"

namespace space::policy {

// The fake addresses that a gateway gives its guest for names. They mean nothing outside a sandbox.
inline constexpr Range kStandIns = {Address::FromV4(0xc612'0000), 96 + 15};  // 198.18.0.0/15
// Their twins, for programs that refuse to connect to a reserved address. Every reserved range is
// on such programs' lists, so this is ordinary address space: 29.18.0.0/15, a part of the US
// Department of Defense's 29/8, which has no public services. The host's side treats it as any
// other.
inline constexpr Range kPublicStandIns = {Address::FromV4(0x1d12'0000), kStandIns.bits};

enum class Reach : uint8_t {
  kPublic,   // The dialer still checks that it is not the host's own.
  kListed,   // The operator made it reachable.
  kPrivate,  // Also loopback, link-local, cloud metadata and the like.
};
// `extra_private` adds to the private ranges. `listed` makes addresses of either kind reachable.
Reach ReachOf(Address address, const std::vector<Range>& listed,
              const std::vector<Range>& extra_private = {});

// Whether both are IPv6 addresses in one /56, which is what a VPC or a site is usually given. Such
// addresses are global, but as private as a 10/8 network is.
bool ShareANetwork(Address a, Address b);

}  // namespace space::policy
