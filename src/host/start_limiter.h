// Lets only so many VMs start at once, as more would make every start slow instead of the last
// ones. No guest can use it to keep others waiting: a turn lapses, and those that start from one
// source, such as the children of a fork, get at most half of the places.
#pragma once

#include <map>

#include "io/task.h"

namespace space::host {

class StartLimiter {
 public:
  static constexpr Duration kLongest = 5s;

  StartLimiter(const Executor& executor, size_t for_each_source)
      : for_each_source_(for_each_source), all_(2 * for_each_source), timers_(executor) {}

  // The turn ends when the result is dropped, or else after kLongest.
  Task<std::shared_ptr<void>> Take(std::string source);

 private:
  size_t for_each_source_;
  Semaphore all_;
  std::map<std::string, std::weak_ptr<Semaphore>> sources_;
  TaskGroup timers_;
};

}  // namespace space::host
