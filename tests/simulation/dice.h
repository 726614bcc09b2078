// The simulation's chance: delays, faults and choices.
#pragma once

#include <random>

#include "io/task.h"

namespace space::simulation {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool OneIn(uint64_t count) { return Below(count) == 0; }
  // For a container that is not empty.
  auto& Pick(auto& items) { return *std::next(items.begin(), Below(items.size())); }

  // Lets other tasks run, for no time at all or for up to a few seconds.
  Task<> Delay();
  // A delay, after which the call to `what` may have failed.
  Async<> Attempt(std::string_view what);

  uint64_t calls_per_fault = 0;  // Zero for no faults.

 private:
  std::mt19937_64 random_;
};

}  // namespace space::simulation
