#include "host/save_queue.h"

#include "base/units.h"
#include "support/loop.h"

namespace space::host {
namespace {

// It has room for four saves and 2 GiB, and for two and 1 GiB in the background.
class SaveQueueTest : public testing::Test, public Loop {
 protected:
  SaveQueue queue_{executor(), 2, 16 * kGiB};
};

TEST_F(SaveQueueTest, LargeGuestsShareABudgetOfMemory) {
  auto first = Await(queue_.Take(64 * kGiB));
  const auto second = Await(queue_.Take(64 * kGiB));
  const auto third = Start(queue_.Take(kMiB));
  EXPECT_FALSE(third->has_value());
  first.hold.reset();
  EXPECT_FALSE(Await(third).background);
}

TEST_F(SaveQueueTest, ASaveLeavesTheBackgroundQueueOnceSomebodyWaitsForIt) {
  bool awaited = false;
  const auto take = [&] { return queue_.Take(kMiB, [&] { return awaited; }); };
  const auto running = std::pair(Await(take()), Await(take()));
  EXPECT_TRUE(running.first.background);
  const auto queued = Start(take());
  EXPECT_TRUE(Start(queue_.Take(kMiB))->has_value());
  EXPECT_FALSE(queued->has_value());
  awaited = true;
  EXPECT_FALSE(Await(queued).background);
}

}  // namespace
}  // namespace space::host
