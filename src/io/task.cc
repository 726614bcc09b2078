#include "io/task.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace space {
namespace {

// Stops the loop in the same step as `main` ends, because `main` owns what the other tasks use.
Task<> RunThenStop(Async<> main, asio::io_context* loop, Result<>* outcome) {
  *outcome = co_await std::move(main);
  loop->stop();
}

}  // namespace

Task<> Sleep(Duration delay) {
  Condition never;
  co_await never.Wait(After(delay));
}

Task<> Yield() { co_await asio::post(co_await asio::this_coro::executor, asio::use_awaitable); }

Result<> RunLoop(const std::function<Async<>(Executor)>& main) {
  asio::io_context loop(1);
  Result<> outcome = MakeError(ErrorKind::kInternal, "the event loop ran out of work");
  TaskGroup(loop.get_executor()).Spawn(RunThenStop(main(loop.get_executor()), &loop, &outcome));
  loop.run();
  return outcome;
}

Task<bool> Condition::Wait(Deadline deadline) {
  const auto waiters = waiters_;
  const Executor executor = co_await asio::this_coro::executor;
  // The guard also runs if the loop stops and destroys this coroutine.
  const auto timer = waiters->emplace(waiters->end(), executor, deadline);
  const auto remove = [timer](auto* list) { list->erase(timer); };
  const std::unique_ptr<std::list<asio::steady_timer>, decltype(remove)> guard(waiters.get(),
                                                                               remove);
  boost::system::error_code woken;
  co_await timer->async_wait(asio::redirect_error(asio::use_awaitable, woken));
  co_return woken.failed();
}

void Condition::NotifyAll() {
  for (asio::steady_timer& timer : *waiters_) timer.cancel();
}

void TaskGroup::Spawn(Task<> task) {
  ++state_->running;
  asio::co_spawn(executor_, std::move(task), [state = state_](const std::exception_ptr& thrown) {
    if (thrown) std::rethrow_exception(thrown);
    if (--state->running == 0) state->idle.NotifyAll();
  });
}

Task<> TaskGroup::Join() {
  while (state_->running > 0) co_await state_->idle.Wait(kNever);
}

Task<Semaphore::Permit> Semaphore::Acquire(Deadline deadline) {
  const std::shared_ptr<State> state = state_;
  if (state->free > 0) {
    --state->free;
  } else {
    const auto waiter = std::make_shared<Waiter>();
    state->queue.push_back(waiter);
    co_await waiter->changed.Wait(deadline);
    if (!waiter->admitted) co_return Permit();
  }
  co_return Permit([state] { Release(*state); });
}

Task<Semaphore::Permit> Semaphores::Acquire(std::string key, Deadline deadline) {
  std::erase_if(states_, [](const auto& each) { return each.second.expired(); });
  Semaphore semaphore(places_);
  semaphore.state_ = states_.try_emplace(std::move(key), semaphore.state_).first->second.lock();
  co_return co_await semaphore.Acquire(deadline);
}

void Semaphore::Release(State& state) {
  while (!state.queue.empty()) {
    const std::shared_ptr<Waiter> next = state.queue.front().lock();
    state.queue.pop_front();
    if (next) {
      next->admitted = true;
      next->changed.NotifyAll();
      return;
    }
  }
  ++state.free;
}

}  // namespace space
