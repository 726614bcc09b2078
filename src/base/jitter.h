#pragma once

#include <random>

#include "base/time.h"

namespace space {

// A random delay from half of `longest` to all of it, so that callers who failed together do not
// retry together.
inline Duration Jittered(Duration longest) {
  thread_local std::minstd_rand random{std::random_device()()};
  return Duration(std::uniform_int_distribution(longest.count() / 2, longest.count())(random));
}

}  // namespace space
