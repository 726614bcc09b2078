// The agent's one event loop. A callback may drop any subscription, its own included.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "base/fd.h"
#include "base/guard.h"
#include "base/time.h"

namespace space::guest {

// Keeps a callback registered. Drop it before closing the descriptor that it watches.
using Subscription = Guard<class EventLoop>;

template <typename T>
using Respond = std::function<void(Result<T>)>;

class EventLoop {
 public:
  EventLoop();

  [[nodiscard]] Subscription Watch(int fd, uint32_t epoll_events, std::function<void()> ready);
  [[nodiscard]] Subscription After(Duration delay, std::function<void()> due);
  [[noreturn]] void Run();

 private:
  int RunTimers();

  Fd epoll_;
  uint64_t next_key_ = 0;
  std::map<uint64_t, std::function<void()>> watches_;
  std::map<std::pair<Deadline, uint64_t>, std::function<void()>> timers_;
};

// Calls that wait for something to change.
class Waiters {
 public:
  // Returns whether it answered its call. It must answer when `last` is true.
  using Attempt = std::function<bool(bool last)>;

  explicit Waiters(EventLoop* loop) : loop_(loop) {}

  // Tries now, on each Wake, and a last time after `timeout`.
  void Add(Duration timeout, Attempt attempt);
  void Wake();
  // Gives every call its last try.
  void Finish();
  // Forgets every call, unanswered.
  void Clear() { waiting_.clear(); }

 private:
  struct Waiter {
    Attempt attempt;
    Subscription timer;
  };

  EventLoop* loop_;
  std::list<Waiter> waiting_;
};

}  // namespace space::guest
