#include "io/thread_pool.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace space {

struct ThreadPool::Threads {
  explicit Threads(size_t count) : pool(count) {}
  asio::thread_pool pool;
};

ThreadPool::ThreadPool(size_t threads) : threads_(std::make_unique<Threads>(threads)) {}

ThreadPool::~ThreadPool() { threads_->pool.join(); }

Task<> ThreadPool::RunErased(std::function<void()> work) {
  const Executor home = co_await asio::this_coro::executor;
  const auto start = [&](auto resume) {
    asio::post(threads_->pool,
               [&work, busy = asio::make_work_guard(home), resume = std::move(resume)]() mutable {
                 work();
                 asio::post(busy.get_executor(), std::move(resume));
               });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void()>(start, asio::use_awaitable);
}

}  // namespace space
