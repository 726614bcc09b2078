// Which rolling checkpoints are still worth keeping.
#pragma once

#include <vector>

#include "base/time.h"

namespace space::snapshot {

// Takes their times, oldest first, and returns the indexes of those to drop. It keeps all of the
// last 15 minutes, one for each 10 minutes of the last 2 hours, one for each hour of the last day,
// one for each 6 hours before that, and the newest; but none that is older than `retention`.
std::vector<size_t> Thin(const std::vector<Timestamp>& times, Timestamp now, Duration retention);

}  // namespace space::snapshot
