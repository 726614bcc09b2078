// Requests about the guest as a whole.
#pragma once

#include <sys/types.h>

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

// Reseeds the kernel's generator, and sets the clock.
Result<> Refresh(const wire::Identify& identity);
// Replaces a file in /run, which needs no flush. No running command sees half of it.
Result<> PublishFile(const std::string& path, std::string_view text, mode_t mode);
// For programs that started before the sandbox did: /run/space/environment gets each NAME=value,
// followed by a NUL.
Result<> PublishEnvironment(const wire::Identify& identity);
// Sets the clock, unless it is only slightly ahead: the request took that long to arrive.
void CatchUpClock(int64_t time_micros);

Result<wire::Stats> ReadStats();

uint64_t TotalMemory();

}  // namespace space::guest
