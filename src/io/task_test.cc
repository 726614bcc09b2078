#include "io/task.h"

#include "support/loop.h"

namespace space {
namespace {

class TaskTest : public testing::Test, public Loop {};

Async<int> WhenNotified(Condition* condition, Result<int> result) {
  co_await condition->Wait(kNever);
  co_return result;
}

TEST_F(TaskTest, AConditionWakesThoseWhoWaitAtTheTime) {
  Condition condition;
  const auto first = Start(condition.Wait(kNever));
  const auto second = Start(condition.Wait(kNever));
  EXPECT_FALSE(first->has_value());
  condition.NotifyAll();
  EXPECT_TRUE(Await(first));
  EXPECT_TRUE(Await(second));
  EXPECT_FALSE(Await(condition.Wait(After(1ms))));
}

TEST_F(TaskTest, AWaiterMayOutliveItsCondition) {
  auto condition = std::make_unique<Condition>();
  const auto waiter = Start(condition->Wait(kNever));
  condition->NotifyAll();
  condition.reset();
  EXPECT_TRUE(Await(waiter));
}

TEST_F(TaskTest, ASemaphoreAdmitsInOrder) {
  Semaphore semaphore(2);
  const Semaphore::Permit kept = Await(semaphore.Acquire(kNever));
  Semaphore::Permit held = Await(semaphore.Acquire(kNever));
  std::deque<Pending<Semaphore::Permit>> queue;
  for (int i = 0; i < 2; ++i) queue.push_back(Start(semaphore.Acquire(kNever)));
  for (int i = 0; i < 4; ++i) {
    for (const auto& waiting : queue) EXPECT_FALSE(waiting->has_value());
    held.reset();
    queue.push_back(Start(semaphore.Acquire(kNever)));  // A latecomer must not take the free place.
    held = Await(queue.front());
    ASSERT_TRUE(held);
    queue.pop_front();
  }
}

TEST_F(TaskTest, AWaiterThatTimesOutTakesNoPlace) {
  Semaphore semaphore(1);
  Semaphore::Permit held = Await(semaphore.Acquire(kNever));
  const auto impatient = Start(semaphore.Acquire(After(1ms)));
  const auto patient = Start(semaphore.Acquire(kNever));
  EXPECT_FALSE(Await(impatient));
  held.reset();
  EXPECT_TRUE(Await(patient));
  EXPECT_TRUE(Await(semaphore.Acquire(After(0ms))));
}

TEST_F(TaskTest, AFutureHasItsResultWhetherAskedEarlyOrLate) {
  Condition go;
  TaskGroup group(executor());
  Future<int> early(&group, WhenNotified(&go, 7));
  Future<int> late(&group, WhenNotified(&go, MakeError(ErrorKind::kNotFound)));
  const auto asked = Start(early.Get());
  EXPECT_EQ(group.size(), 2U);
  go.NotifyAll();
  Await(group.Join());
  EXPECT_EQ(group.size(), 0U);
  EXPECT_EQ(Must(Await(asked)), 7);
  EXPECT_THAT(Await(late.Get()), Fails(ErrorKind::kNotFound));
}

Task<> HoldForEver(std::shared_ptr<bool> resumed) {
  co_await Sleep(24h);
  *resumed = true;
}

Async<> LeaveATaskBehind(Executor executor, std::shared_ptr<bool> resumed) {
  TaskGroup(executor).Spawn(HoldForEver(resumed));
  co_await Sleep(1ms);
  co_return MakeError(ErrorKind::kConflict);
}

TEST(RunLoop, DestroysTasksThatStillWait) {
  const auto resumed = std::make_shared<bool>(false);
  EXPECT_THAT(RunLoop([&](Executor executor) { return LeaveATaskBehind(executor, resumed); }),
              Fails(ErrorKind::kConflict));
  EXPECT_FALSE(*resumed);
  EXPECT_EQ(resumed.use_count(), 1);
}

}  // namespace
}  // namespace space
