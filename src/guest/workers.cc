#include "guest/workers.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <thread>

namespace space::guest {

Workers::Workers(EventLoop* loop)
    : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      wake_watch_(loop->Watch(wake_.get(), EPOLLIN, [this] { Deliver(); })) {
  constexpr int kThreads = 4;
  for (int i = 0; i < kThreads; ++i) std::thread([this] { Work(); }).detach();
}

void Workers::Push(Job job) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(job));
  }
  queued_.notify_one();
}

void Workers::Work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    queued_.wait(lock, [this] { return !waiting_.empty(); });
    Job job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(job.work, nullptr)();
    lock.lock();
    finished_.push_back(std::move(job));
    lock.unlock();
    eventfd_write(wake_.get(), 1);
  }
}

void Workers::Deliver() {
  eventfd_t ignored = 0;
  eventfd_read(wake_.get(), &ignored);
  std::unique_lock lock(mutex_);
  const std::deque<Job> finished = std::exchange(finished_, {});
  lock.unlock();
  for (const Job& job : finished) job.done();
}

}  // namespace space::guest
