#include "guest/event_loop.h"

#include <sys/epoll.h>

#include <array>

namespace space::guest {

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

Subscription EventLoop::Watch(int fd, uint32_t epoll_events, std::function<void()> ready) {
  const uint64_t key = next_key_++;
  epoll_event event{.events = epoll_events, .data = {.u64 = key}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  watches_.emplace(key, std::move(ready));
  return Subscription([this, fd, key] {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    watches_.erase(key);
  });
}

Subscription EventLoop::After(Duration delay, std::function<void()> due) {
  const std::pair key(space::After(delay), next_key_++);
  timers_.emplace(key, std::move(due));
  return Subscription([this, key] { timers_.erase(key); });
}

// Returns the milliseconds until the next timer, or -1.
int EventLoop::RunTimers() {
  while (!timers_.empty()) {
    const auto left = timers_.begin()->first.first - std::chrono::steady_clock::now();
    if (left > 0s) return static_cast<int>(std::min<Duration>(ceil<Duration>(left), 1h).count());
    timers_.extract(timers_.begin()).mapped()();
  }
  return -1;
}

void EventLoop::Run() {
  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), RunTimers());
    for (int i = 0; i < count; ++i) {
      const uint64_t key = events[i].data.u64;
      if (const auto watch = watches_.find(key); watch != watches_.end()) {
        const std::function<void()> ready = watch->second;  // It may unsubscribe.
        ready();
      }
    }
  }
}

void Waiters::Add(Duration timeout, Attempt attempt) {
  const bool last = timeout <= 0ms;
  if (attempt(last) || last) return;
  const auto waiter = waiting_.insert(waiting_.end(), {std::move(attempt)});
  waiter->timer = loop_->After(timeout, [this, waiter] {
    waiter->attempt(true);
    waiting_.erase(waiter);
  });
}

void Waiters::Wake() {
  waiting_.remove_if([](const Waiter& waiter) { return waiter.attempt(false); });
}

void Waiters::Finish() {
  for (const Waiter& waiter : std::exchange(waiting_, {})) waiter.attempt(true);
}

}  // namespace space::guest
