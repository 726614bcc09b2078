#include "snapshot/thinning.h"

#include <gmock/gmock.h>

namespace space::snapshot {
namespace {

constexpr Duration kWeek = 7 * 24h;

void Drop(std::vector<Timestamp>& times, Timestamp now) {
  const std::vector<size_t> dropped = Thin(times, now, kWeek);
  for (auto index = dropped.rbegin(); index != dropped.rend(); ++index)
    times.erase(times.begin() + static_cast<ptrdiff_t>(*index));
}

TEST(Thinning, EightDaysOfMinutesLeaveAWeekWithGapsThatGrowWithAge) {
  std::vector<Timestamp> times;
  Timestamp now = FromMicros(1'800'000'123'000'000);
  for (const Timestamp end = now + kWeek + 24h; now < end; now += 1min) {
    times.push_back(now);
    Drop(times, now);
  }
  EXPECT_THAT(times.size(), testing::AllOf(testing::Ge(65), testing::Le(75)));
  EXPECT_GT(now - times.front(), kWeek - 6h);
  EXPECT_LE(now - times.front(), kWeek + 1min);
  for (size_t i = 1; i < times.size(); ++i) {
    const auto age = now - times[i - 1];
    const Duration longest = age < 15min ? 1min : age < 2h ? 10min : age < 24h ? 60min : 360min;
    EXPECT_LE(times[i] - times[i - 1], longest) << age / 1min << " minutes ago";
  }
}

TEST(Thinning, TheNewestStaysUntilItsRetentionEnds) {
  const Timestamp start = FromMicros(0);
  const std::vector<Timestamp> times = {start, start + 1min, start + 2min};
  EXPECT_THAT(Thin(times, start + 72h, kWeek), testing::ElementsAre(1));
  EXPECT_THAT(Thin(times, start + kWeek + 3min, kWeek), testing::ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace space::snapshot
