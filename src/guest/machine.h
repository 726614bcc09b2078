// Requests about the guest as a whole.
#pragma once

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

// Reseeds the kernel's generator, sets the clock, and names the machine.
Result<> TakeIdentity(const wire::Identify& identity);

Result<wire::Stats> ReadStats();

uint64_t TotalMemory();

}  // namespace space::guest
