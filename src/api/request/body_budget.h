// Bounds the memory that the bodies of requests take together. One organisation gets half of it at
// most, so that its slow uploads hold up nobody else's. A process has one, for all dialects.
#pragma once

#include <map>

#include "base/id.h"
#include "base/units.h"
#include "io/task.h"

namespace space::http {
class Exchange;
}

namespace space::api {

class BodyBudget {
 public:
  static constexpr uint64_t kSmall = 16 * kKiB;
  static constexpr uint64_t kMedium = 2 * kMiB;

  explicit BodyBudget(Duration timeout = 30s) : timeout_(timeout) {}

  // Keep the result while the body is in memory. A small one never waits. Fails with kCapacity.
  Async<Semaphore::Permit> Admit(OrgId org, uint64_t size);
  // Admits and reads a whole body. Keep `memory` as long as the body or its parsed form.
  Async<std::string> Read(http::Exchange* exchange, OrgId org, size_t limit,
                          Semaphore::Permit* memory);
  // Whether a body that was admitted at one size may grow to another.
  static bool Covers(uint64_t admitted, uint64_t size) {
    return size <= kSmall || admitted > kMedium || (admitted > kSmall && size <= kMedium);
  }

 private:
  struct Slots {
    explicit Slots(size_t large_ones) : medium(8 * large_ones), large(large_ones) {}
    Semaphore& For(uint64_t size) { return size > kMedium ? large : medium; }

    Semaphore medium;
    Semaphore large;
  };

  Duration timeout_;
  Slots all_{8};
  std::map<OrgId, Slots> shares_;
};

}  // namespace space::api
