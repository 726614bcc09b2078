// Pure functions that decide how many warm VMs each pool should hold.
#pragma once

#include <deque>
#include <vector>

#include "base/time.h"

namespace space::host {

// The recent creates of one template in one shape.
class Demand {
 public:
  static constexpr Duration kBurst = 5s;  // Creates this close together cannot wait for a refill.
  static constexpr Duration kRemembered = 5min;
  static constexpr size_t kMost = 256;

  // `now` must never decrease.
  void Note(Deadline now);
  // The size of the largest burst that is remembered. One create alone is no demand.
  size_t Wanted(Deadline now) const;
  // When Wanted can next change without a Note. kNever once all creates are forgotten.
  Deadline NextChange(Deadline now) const;

 private:
  std::deque<Deadline>::const_iterator Oldest(Deadline now) const;

  std::deque<Deadline> creates_;
};

struct PoolNeed {
  size_t floor = 0;
  size_t wanted = 0;
  uint64_t member_mib = 0;
};

// Returns each pool's size. Every pool gets its floor. VMs above the floors take at most
// `budget_mib`, and only what the floors leave of `free_mib`, shared evenly by memory.
std::vector<size_t> SizePools(const std::vector<PoolNeed>& needs, uint64_t budget_mib,
                              uint64_t free_mib);

}  // namespace space::host
