#include "host/tick.h"

#include <gtest/gtest.h>

namespace space::host {
namespace {

TEST(OnTick, DeadlinesThatAreCloseCoincideAndNoneIsDelayed) {
  const Deadline tick = Deadline() + 7 * kTick;
  for (const Deadline due : {tick, tick + 1ms, tick + kTick - 1ms}) EXPECT_EQ(OnTick(due), tick);
  EXPECT_EQ(OnTick(tick + kTick), tick + kTick);
}

}  // namespace
}  // namespace space::host
