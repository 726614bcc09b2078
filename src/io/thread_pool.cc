#include "io/thread_pool.h"

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace space {
namespace {

// A thread still touches the event loop after posting its result, which may already have ended the
// loop's last task. This service delays the loop's destruction until every thread is done with it.
class PendingWork final : public asio::execution_context::service {
 public:
  using key_type = PendingWork;  // NOLINT(readability-identifier-naming)
  using service::service;

  const std::shared_ptr<std::atomic<int>> count = std::make_shared<std::atomic<int>>();

 private:
  void shutdown() override {
    for (int left = 0; (left = count->load()) != 0;) count->wait(left);
  }
};

}  // namespace

struct ThreadPool::Threads {
  explicit Threads(size_t count) : pool(count) {}
  asio::thread_pool pool;
};

ThreadPool::ThreadPool(size_t threads) : threads_(std::make_unique<Threads>(threads)) {}

ThreadPool::~ThreadPool() { threads_->pool.join(); }

Task<> ThreadPool::RunErased(std::function<void()> work) {
  const Executor home = co_await asio::this_coro::executor;
  const auto& pending = asio::use_service<PendingWork>(asio::query(home, asio::execution::context));
  const auto start = [&](auto resume) {
    ++*pending.count;
    asio::post(threads_->pool, [&work, busy = asio::make_work_guard(home), count = pending.count,
                                resume = std::move(resume)]() mutable {
      work();
      asio::post(busy.get_executor(), std::move(resume));
      busy.reset();
      if (--*count == 0) count->notify_all();
    });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void()>(start, asio::use_awaitable);
}

}  // namespace space
