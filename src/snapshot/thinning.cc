#include "snapshot/thinning.h"

namespace space::snapshot {

// Periods are counted from 1970 and each divides the next, so the first checkpoint of a long period
// is also the first of a short one, and lives to be needed.
std::vector<size_t> Thin(const std::vector<Timestamp>& times, Timestamp now, Duration retention) {
  std::vector<size_t> dropped;
  for (size_t i = 0; i < times.size(); ++i) {
    const auto age = now - times[i];
    const Duration period = age < 2h ? 10min : age < 24h ? 60min : 360min;
    const auto period_of = [&](size_t index) { return times[index].time_since_epoch() / period; };
    const bool first = i == 0 || period_of(i - 1) != period_of(i);
    if (age > retention || !(first || age < 15min || i + 1 == times.size())) dropped.push_back(i);
  }
  return dropped;
}

}  // namespace space::snapshot
