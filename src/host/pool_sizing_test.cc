#include "host/pool_sizing.h"

#include "support/property.h"

namespace space::host {
namespace {

using Sizes = std::vector<size_t>;

constexpr Deadline kStart = Deadline() + 1h;
constexpr uint64_t kPlenty = 1'000'000;

TEST(Demand, OneCreateIsNoDemandAndASecondIs) {
  Demand demand;
  demand.Note(kStart);
  EXPECT_EQ(demand.Wanted(kStart), 0U);
  demand.Note(kStart + 1min);
  EXPECT_EQ(demand.Wanted(kStart + 1min), 1U);
  EXPECT_EQ(demand.Wanted(kStart + Demand::kRemembered), 0U);
}

TEST(Demand, ABurstCountsUntilItIsForgotten) {
  Demand demand;
  for (int i = 0; i < 7; ++i) demand.Note(kStart);
  for (int i = 0; i < 3; ++i) demand.Note(kStart + 1min);
  EXPECT_EQ(demand.Wanted(kStart + 2min), 7U);
  EXPECT_EQ(demand.Wanted(demand.NextChange(kStart + 2min)), 3U);
}

RC_GTEST_PROP(Demand, AnIdleHostForgetsItAndThenNeedsNoTimer, ()) {
  Demand demand;
  Deadline now = kStart;
  for (uint64_t left = AnyBelow(400); left > 0; --left)
    demand.Note(now += Duration(AnyBelow(2) * AnyBelow(20'000)));
  const Deadline last_create = now;
  size_t wanted = demand.Wanted(now);
  RC_ASSERT(wanted <= Demand::kMost);
  for (Deadline next; (next = demand.NextChange(now)) != kNever; now = next) {
    RC_ASSERT((next > now && next <= last_create + Demand::kRemembered));
    RC_ASSERT(demand.Wanted(next - 1ns) == wanted);
    RC_ASSERT(demand.Wanted(next) <= wanted);
    wanted = demand.Wanted(next);
  }
  RC_ASSERT(wanted == 0U);
}

TEST(SizePools, AShortBudgetIsSharedByMemory) {
  const std::vector<PoolNeed> needs = {{4, 100, 512}, {0, 100, 2048}, {2, 1, 512}};
  EXPECT_EQ(SizePools(needs, 8192, kPlenty), (Sizes{12, 2, 2}));
  EXPECT_EQ(SizePools(needs, 0, kPlenty), (Sizes{4, 0, 2}));
  EXPECT_EQ(SizePools(needs, kPlenty, kPlenty), (Sizes{100, 100, 2}));
}

TEST(SizePools, SandboxesComeFirst) {
  EXPECT_EQ(SizePools({{1, 9, 512}}, kPlenty, 1536), Sizes{3});
  EXPECT_EQ(SizePools({{1, 9, 512}}, kPlenty, 0), Sizes{1});
}

RC_GTEST_PROP(SizePools, KeepsFloorsAndTheBudgetAndLeavesNoneOfItUnused, ()) {
  std::vector<PoolNeed> needs(AnyBelow(8));
  uint64_t floors_mib = 0;
  for (PoolNeed& need : needs) {
    need = {AnyBelow(5), AnyBelow(30), 256 + AnyBelow(4000)};
    floors_mib += need.floor * need.member_mib;
  }
  const uint64_t budget_mib = AnyBelow(60'000);
  const uint64_t free_mib = AnyBelow(120'000);
  const Sizes sizes = SizePools(needs, budget_mib, free_mib);
  uint64_t above_mib = 0;
  for (size_t i = 0; i < needs.size(); ++i) {
    RC_ASSERT(sizes[i] >= needs[i].floor);
    RC_ASSERT(sizes[i] <= std::max(needs[i].floor, needs[i].wanted));
    above_mib += (sizes[i] - needs[i].floor) * needs[i].member_mib;
  }
  const uint64_t allowed_mib = std::min(budget_mib, free_mib - std::min(free_mib, floors_mib));
  RC_ASSERT(above_mib <= allowed_mib);
  for (size_t i = 0; i < needs.size(); ++i) {
    if (sizes[i] < needs[i].wanted) RC_ASSERT(above_mib + needs[i].member_mib > allowed_mib);
  }
}

}  // namespace
}  // namespace space::host
