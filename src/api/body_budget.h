// Bounds the memory that the bodies of requests take together.
#pragma once

#include "base/units.h"
#include "io/task.h"

namespace space::api {

class BodyBudget {
 public:
  static constexpr uint64_t kSmall = 16 * kKiB;
  static constexpr uint64_t kMedium = 2 * kMiB;

  // Keep the result while the body is in memory. A small one never waits.
  Async<Semaphore::Permit> Admit(uint64_t size) {
    if (size <= kSmall) co_return Semaphore::Permit();
    Semaphore::Permit permit = co_await (size > kMedium ? large_ : medium_).Acquire(After(30s));
    if (!permit) co_return MakeError(ErrorKind::kCapacity, "too many large requests at once");
    co_return permit;
  }
  // Whether a body that was admitted at one size may grow to another.
  static bool Covers(uint64_t admitted, uint64_t size) {
    return size <= kSmall || admitted > kMedium || (admitted > kSmall && size <= kMedium);
  }

 private:
  Semaphore medium_{64};
  Semaphore large_{8};
};

}  // namespace space::api
