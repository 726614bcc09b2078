#include "api/e2b/envd/metrics.h"

#include <gtest/gtest.h>

namespace space::api::e2b::envd {
namespace {

TEST(MetricsBetween, TheCpuFigureIsOfTheTimeBetween) {
  const guest_io::Stats earlier{.busy_ticks = 1000, .idle_ticks = 50};
  const guest_io::Stats later{.busy_ticks = 1010, .idle_ticks = 70};
  EXPECT_DOUBLE_EQ(MetricsBetween(earlier, later).cpu_used_percent, 33.33);
  EXPECT_EQ(MetricsBetween(later, later).cpu_used_percent, 0);
  EXPECT_EQ(MetricsBetween(later, earlier).cpu_used_percent, 0);
}

TEST(MetricsBetween, NoGuestCanMakeAFigureNegative) {
  const Metrics metrics = MetricsBetween(
      {}, {.memory_used = UINT64_MAX, .busy_ticks = UINT64_MAX, .idle_ticks = UINT64_MAX});
  EXPECT_EQ(metrics.memory_used, INT64_MAX);
  EXPECT_EQ(metrics.cpu_used_percent, 50);
}

}  // namespace
}  // namespace space::api::e2b::envd
