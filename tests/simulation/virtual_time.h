#pragma once

#include <random>

#include "support/clock.h"

namespace space::simulation {

// While it lives, a run depends only on `seed`. The clocks jump to an event loop's next timer
// whenever the loop would wait, and ids and keys come from the seed. Loops must be made after it,
// and can use no socket or thread.
struct VirtualTime {
  explicit VirtualTime(uint64_t seed);
  ~VirtualTime();

  StoppedClock clock;
  const Deadline start = After(0ms);
  int64_t readings = 0;
  std::mt19937_64 random;
};

}  // namespace space::simulation
