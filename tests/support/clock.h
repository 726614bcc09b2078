#pragma once

#include "io/task.h"

namespace space {

// While it lives, the monotonic clock moves only when told to, so that timeouts cost no time and
// never come by chance. The program must be linked with the `space_stopped_clock` target.
class StoppedClock {
 public:
  StoppedClock();
  StoppedClock(const StoppedClock&) = delete;
  StoppedClock& operator=(const StoppedClock&) = delete;
  ~StoppedClock();

  void Advance(Duration delay);
  // The same. Timers of `executor` that this makes due fire when it next runs.
  void Advance(const Executor& executor, Duration delay);
};

}  // namespace space
