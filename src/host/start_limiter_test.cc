#include "host/start_limiter.h"

#include "support/clock.h"
#include "support/loop.h"

namespace space::host {
namespace {

TEST(StartLimiter, ALargeForkLeavesRoomForOthers) {
  const StoppedClock clock;
  Loop loop;
  StartLimiter turns(loop.executor(), 1);
  auto first = loop.Await(turns.Take("fork"));
  const auto second = loop.Start(turns.Take("fork"));
  EXPECT_TRUE(loop.Start(turns.Take("wake"))->has_value());
  EXPECT_FALSE(second->has_value());
  first.reset();
  EXPECT_TRUE(loop.Await(second));
}

TEST(StartLimiter, GuestsThatNeverAnswerLoseTheirTurns) {
  StoppedClock clock;
  Loop loop;
  StartLimiter turns(loop.executor(), 1);
  const auto hung = std::pair(loop.Await(turns.Take("a")), loop.Await(turns.Take("b")));
  const auto next = loop.Start(turns.Take("c"));
  EXPECT_FALSE(next->has_value());
  clock.Advance(loop.executor(), StartLimiter::kLongest);
  EXPECT_TRUE(loop.Await(next));
}

}  // namespace
}  // namespace space::host
