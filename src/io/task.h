// Coroutines. They all run on one thread, so nothing that they share needs a lock.
//
// A task is never cancelled from outside. A wait for a peer has a deadline, and closing the thing
// that a task waits on wakes it with an error. A wait for another task of ours may have none.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "base/guard.h"
#include "base/result.h"
#include "base/time.h"

namespace space {

namespace asio = boost::asio;
using Executor = asio::any_io_executor;

template <typename T = void>
using Task = asio::awaitable<T>;
// A task that can fail.
template <typename T = void>
using Async = Task<Result<T>>;

Task<> Sleep(Duration delay);
// Lets other tasks run.
Task<> Yield();

// Runs a new event loop on this thread until `main` has ended. Tasks that are still waiting then
// are destroyed, not resumed.
Result<> RunLoop(const std::function<Async<>(Executor)>& main);

// Tells waiting tasks that something may have changed.
class Condition {
 public:
  // False if the deadline came first.
  Task<bool> Wait(Deadline deadline);
  void NotifyAll();

 private:
  // Shared with the waiters, which may outlive this.
  std::shared_ptr<std::list<asio::steady_timer>> waiters_ =
      std::make_shared<std::list<asio::steady_timer>>();
};

// Owns background tasks. What they use must live until Join returns, or until the loop has stopped.
class TaskGroup {
 public:
  explicit TaskGroup(Executor executor) : executor_(std::move(executor)) {}

  void Spawn(Task<> task);
  Task<> Join();
  size_t size() const { return state_->running; }

 private:
  struct State {
    size_t running = 0;
    Condition idle;
  };

  Executor executor_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Admits a limited number of tasks at a time, in the order that they came.
class Semaphore {
 public:
  using Permit = Guard<Semaphore>;

  explicit Semaphore(size_t places) : state_(std::make_shared<State>(places)) {}

  // The permit is empty if the deadline came first.
  Task<Permit> Acquire(Deadline deadline);
  // Waits until earlier callers have been admitted and a permit is free, without keeping one.
  Task<> AwaitEarlier() { std::ignore = co_await Acquire(kNever); }

 private:
  friend class Semaphores;
  struct Waiter {
    bool admitted = false;
    Condition changed;
  };
  struct State {
    explicit State(size_t places) : free(places) {}
    size_t free;
    std::list<std::weak_ptr<Waiter>> queue;
  };
  static void Release(State& state);

  std::shared_ptr<State> state_;
};

// A semaphore for each key, which exists only while some task holds it or waits for it.
class Semaphores {
 public:
  explicit Semaphores(size_t places = 1) : places_(places) {}
  Task<Semaphore::Permit> Acquire(std::string key, Deadline deadline);

 private:
  size_t places_;
  std::map<std::string, std::weak_ptr<Semaphore::State>> states_;
};

// The outcome of a task that runs while its starter does something else.
template <typename T>
class Future {
 public:
  Future(TaskGroup* owner, Async<T> task) { owner->Spawn(Fulfil(state_, std::move(task))); }

  // False if the deadline came before the outcome.
  Task<bool> Wait(Deadline deadline) {
    if (!state_->result) co_await state_->done.Wait(deadline);
    co_return state_->result.has_value();
  }
  // Call it only once.
  Async<T> Get() {
    const std::shared_ptr<State> state = state_;
    while (!state->result) co_await state->done.Wait(kNever);
    co_return std::move(*state->result);
  }

 private:
  struct State {
    std::optional<Result<T>> result;
    Condition done;
  };
  static Task<> Fulfil(std::shared_ptr<State> state, Async<T> task) {
    state->result = co_await std::move(task);
    state->done.NotifyAll();
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace space
