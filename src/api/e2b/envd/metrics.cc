#include "api/e2b/envd/metrics.h"

#include <algorithm>
#include <cmath>

namespace space::api::e2b::envd {
namespace {

// The guest's kernel counts in hundredths of a second.
constexpr Duration kSampleTime = 250ms;

int64_t Signed(uint64_t count) { return std::min<uint64_t>(count, INT64_MAX); }

// A counter starts again when the guest boots again.
double Growth(uint64_t earlier, uint64_t later) {
  return later > earlier ? static_cast<double>(later - earlier) : 0;
}

}  // namespace

Metrics MetricsBetween(const guest_io::Stats& earlier, const guest_io::Stats& later) {
  const double busy = Growth(earlier.busy_ticks, later.busy_ticks);
  const double all = busy + Growth(earlier.idle_ticks, later.idle_ticks);
  return {.time = Now(),
          .cpu_count = later.cpus,
          .cpu_used_percent = all > 0 ? std::round(busy / all * 10'000) / 100 : 0,
          .memory_total = Signed(later.memory_total),
          .memory_used = Signed(later.memory_used),
          .memory_cached = Signed(later.memory_cached),
          .disk_total = Signed(later.disk_total),
          .disk_used = Signed(later.disk_used)};
}

Async<Metrics> Measure(guest_io::Guest guest) {
  CO_TRY_ASSIGN(const guest_io::Stats earlier, co_await guest_io::ReadStats(guest));
  co_await Sleep(kSampleTime);
  CO_TRY_ASSIGN(const guest_io::Stats later, co_await guest_io::ReadStats(guest));
  co_return MetricsBetween(earlier, later);
}

}  // namespace space::api::e2b::envd
