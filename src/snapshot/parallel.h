#pragma once

#include <functional>

#include "base/result.h"

namespace space::snapshot {

// For reading or writing a snapshot that somebody is waiting for.
size_t ThreadsForOneSnapshot();

// Does `work` for 0 to `count` - 1, on up to `threads` threads, this one among them. After an
// error it begins no more, and returns that.
Result<> InParallel(size_t count, size_t threads, const std::function<Result<>(size_t)>& work);

}  // namespace space::snapshot
