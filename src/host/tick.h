// Lets the periodic checks of many VMs share the server's wake-ups, which cost more than the
// checks.
#pragma once

#include "base/time.h"

namespace space::host {

// Short enough that thousands of VMs are still checked in several batches.
inline constexpr Duration kTick = 500ms;

// The last tick that is not after `due`.
inline Deadline OnTick(Deadline due) { return due - due.time_since_epoch() % kTick; }

}  // namespace space::host
