#include "io/thread_pool.h"

#include <atomic>
#include <future>
#include <thread>

#include "support/loop.h"

namespace space {
namespace {

Task<std::pair<std::thread::id, std::thread::id>> WorkerThenCaller(ThreadPool* pool) {
  const std::thread::id worker = co_await pool->Run([] { return std::this_thread::get_id(); });
  co_return std::pair(worker, std::this_thread::get_id());
}

TEST(ThreadPool, WorksElsewhereAndResumesOnTheLoop) {
  Loop loop;
  ThreadPool pool(2);
  const auto [worker, caller] = loop.Await(WorkerThenCaller(&pool));
  EXPECT_NE(worker, std::this_thread::get_id());
  EXPECT_EQ(caller, std::this_thread::get_id());
}

TEST(ThreadPool, OneThreadKeepsTheOrderAndDoesNotBlockTheLoop) {
  Loop loop;
  std::promise<void> gate;
  int count = 0;
  ThreadPool pool(1);
  const auto blocked =
      loop.Start(pool.Run([opened = gate.get_future()] { return opened.wait_for(kLongEnough); }));
  std::vector<Loop::Pending<int>> results;
  for (int i = 0; i < 10; ++i) results.push_back(loop.Start(pool.Run([&] { return count++; })));
  gate.set_value();
  EXPECT_EQ(loop.Await(blocked), std::future_status::ready);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(loop.Await(results[i]), i);
}

Task<> WorkUntil(ThreadPool* pool, std::atomic<bool>* done) {
  co_await pool->Run([done] {
    std::this_thread::sleep_for(20ms);
    return *done = true;
  });
}

Async<> LeaveWorkBehind(Executor executor, ThreadPool* pool, std::atomic<bool>* done) {
  TaskGroup(std::move(executor)).Spawn(WorkUntil(pool, done));
  co_await Yield();
  co_return Ok();
}

TEST(ThreadPool, ALoopIsNotDestroyedWhileAThreadMayUseIt) {
  std::atomic<bool> done = false;
  ThreadPool pool(1);
  Must(RunLoop([&](Executor executor) { return LeaveWorkBehind(executor, &pool, &done); }));
  EXPECT_TRUE(done);
}

}  // namespace
}  // namespace space
