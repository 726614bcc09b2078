// Limits how many VMs start at once, so that a burst slows only the last starts and not all. No
// guest can use this to keep others waiting: a slot expires, and VMs that start from one source,
// such as the children of a fork, get at most half of the slots.
#pragma once

#include "io/task.h"

namespace space::host {

class StartLimiter {
 public:
  static constexpr Duration kLongest = 5s;

  using Slot = Guard<StartLimiter>;

  StartLimiter(const Executor& executor, size_t for_each_source)
      : sources_(for_each_source), all_(2 * for_each_source), timers_(executor) {}

  // The slot is free again when it is dropped, or else after kLongest.
  Task<Slot> Take(std::string source);

 private:
  Semaphores sources_;
  Semaphore all_;
  TaskGroup timers_;
};

}  // namespace space::host
