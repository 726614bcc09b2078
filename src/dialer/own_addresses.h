#pragma once

#include "policy/address.h"

namespace space::dialer {

// Whether `address` is this host's, or a broadcast or multicast address. It asks the kernel's
// routes, so it stays right as addresses come and go. In doubt, it returns true.
bool IsOwnAddress(policy::Address address);
// Whether `address` is on the same network (see ShareANetwork) as the source address that this host
// would use to reach it. In doubt, it returns true.
bool IsOnOwnNetwork(policy::Address address);

}  // namespace space::dialer
