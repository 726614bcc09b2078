// Threads for work that can block, such as file access, so that the event loop never does.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "guest/event_loop.h"

namespace space::guest {

// Lives as long as the agent: its threads never end.
class Workers {
 public:
  explicit Workers(EventLoop* loop);

  // Runs `work` on a thread, and then `done` on the loop.
  template <typename T>
  void Run(std::function<Result<T>()> work, Respond<T> done) {
    auto result = std::make_shared<Result<T>>();
    Push({[result, work = std::move(work)] { *result = work(); },
          [result, done = std::move(done)] { done(std::move(*result)); }});
  }

 private:
  struct Job {
    std::function<void()> work;
    std::function<void()> done;
  };

  void Push(Job job);
  void Work();
  void Deliver();

  Fd wake_;
  Subscription wake_watch_;
  std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<Job> waiting_;
  std::deque<Job> finished_;
};

}  // namespace space::guest
