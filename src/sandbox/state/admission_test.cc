#include "sandbox/state/admission.h"

#include "support/clock.h"
#include "support/loop.h"

namespace space::sandbox {
namespace {

constexpr Shape kSmall = {.memory_mib = 500};
constexpr Shape kLarge = {.memory_mib = 1000};

struct AdmissionTest : testing::Test {
  StoppedClock clock;
  Loop loop;
  uint64_t free_mib = 0;
  Admission admission{{3, 1000}, {2, 2s}, [this](uint64_t mib) { free_mib = mib; }};
};

TEST_F(AdmissionTest, RoomGoesToTheFirstInLine) {
  Reservation held = loop.Do(admission.Reserve(kSmall, 1));
  EXPECT_EQ(free_mib, 500U);
  const auto large = loop.Start(admission.Reserve(kLarge, 1));
  const auto small = loop.Start(admission.Reserve(kSmall, 1));
  EXPECT_EQ(admission.queued(), 2U);
  EXPECT_THAT(loop.Await(admission.Reserve(kSmall, 1)),
              Fails(ErrorKind::kCapacity, "limits.queue_length"));
  held.reset();
  held = Must(loop.Await(large));
  EXPECT_FALSE(small->has_value());
  held.reset();
  EXPECT_TRUE(loop.Await(small));
  EXPECT_EQ(admission.used().sandboxes, 0U);
  EXPECT_EQ(free_mib, 1000U);
}

TEST_F(AdmissionTest, AWaitEndsAndLetsTheNextIn) {
  const Reservation held = admission.Hold(kSmall);
  const auto large = loop.Start(admission.Reserve(kLarge, 1));
  clock.Advance(loop.executor(), 1s);
  const auto small = loop.Start(admission.Reserve(kSmall, 1));
  clock.Advance(loop.executor(), 1s);
  EXPECT_THAT(loop.Await(large), Fails(ErrorKind::kCapacity, "limits.memory_mib"));
  EXPECT_TRUE(loop.Await(small));
}

TEST_F(AdmissionTest, WhatCannotOrWillNotWaitIsRefusedAtOnce) {
  EXPECT_THAT(loop.Await(admission.Reserve({.memory_mib = 1001}, 1)),
              Fails(ErrorKind::kUnsupported, "limits.memory_mib"));
  EXPECT_THAT(loop.Await(admission.Reserve({.memory_mib = 1}, 4)),
              Fails(ErrorKind::kCapacity, "limits.sandboxes"));
  const auto over_the_limit = std::pair(admission.Hold(kLarge), admission.Hold(kLarge));
  EXPECT_EQ(free_mib, 0U);
  EXPECT_THAT(loop.Await(admission.Reserve(kSmall, 1, false)),
              Fails(ErrorKind::kCapacity, "limits.memory_mib"));
}

}  // namespace
}  // namespace space::sandbox
