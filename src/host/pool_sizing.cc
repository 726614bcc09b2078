#include "host/pool_sizing.h"

#include <algorithm>
#include <optional>

namespace space::host {

void Demand::Note(Deadline now) {
  creates_.push_back(now);
  if (creates_.size() > kMost) creates_.pop_front();
}

std::deque<Deadline>::const_iterator Demand::Oldest(Deadline now) const {
  return std::ranges::partition_point(creates_,
                                      [now](Deadline at) { return at + kRemembered <= now; });
}

size_t Demand::Wanted(Deadline now) const {
  auto first = Oldest(now);
  if (creates_.end() - first < 2) return 0;
  size_t largest = 0;
  for (auto last = first; last != creates_.end(); ++last) {
    while (*first + kBurst <= *last) ++first;
    largest = std::max<size_t>(largest, last - first + 1);
  }
  return largest;
}

Deadline Demand::NextChange(Deadline now) const {
  const auto oldest = Oldest(now);
  return oldest == creates_.end() ? kNever : *oldest + kRemembered;
}

std::vector<size_t> SizePools(const std::vector<PoolNeed>& needs, uint64_t budget_mib,
                              uint64_t free_mib) {
  std::vector<size_t> sizes;
  for (const PoolNeed& need : needs) {
    sizes.push_back(need.floor);
    free_mib -= std::min(free_mib, need.floor * need.member_mib);
  }
  const auto share = [&](size_t i) { return (sizes[i] - needs[i].floor) * needs[i].member_mib; };
  for (uint64_t left = std::min(budget_mib, free_mib);;) {
    std::optional<size_t> poorest;
    for (size_t i = 0; i < needs.size(); ++i) {
      if (sizes[i] >= needs[i].wanted || needs[i].member_mib > left) continue;
      if (!poorest || share(i) < share(*poorest)) poorest = i;
    }
    if (!poorest) return sizes;
    ++sizes[*poorest];
    left -= needs[*poorest].member_mib;
  }
}

}  // namespace space::host
