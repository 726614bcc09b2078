// The host's capacity for VMs. Requests that do not fit wait for a short while in a queue, which is
// strictly first come, first served.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "base/shape.h"
#include "io/task.h"

namespace space::sandbox {

struct Capacity {
  size_t sandboxes = 0;
  uint64_t memory_mib = 0;
};

struct Queueing {
  size_t length = 256;
  Duration wait = 2s;
};

// Capacity that counts as used while this is held.
using Reservation = Guard<Capacity>;

class Admission {
 public:
  // Called with the free memory, at the start and after each change.
  using Watcher = std::function<void(uint64_t free_mib)>;

  Admission(Capacity limit, Queueing queueing, Watcher watcher);
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;

  // Fails if the shape would not fit even on an empty host.
  Result<> CheckFits(Shape shape) const;
  // kCapacity if the queue is full or the wait times out. Unless it `queues`, it does not wait.
  Async<Reservation> Reserve(Shape shape, size_t count, bool queues = true);
  // Counts a VM that exists already, even if that exceeds the limit.
  Reservation Hold(Shape shape) { return Grant({1, shape.memory_mib}); }

  // Whether one more VM could start now, with no wait.
  bool HasCapacity(uint64_t memory_mib) const {
    return queue_.empty() && Fits({1, memory_mib}, used_);
  }
  Capacity used() const { return used_; }
  size_t queued() const { return queue_.size(); }

 private:
  struct Waiter {
    Capacity need;
    Reservation reservation;
    Condition admitted;
  };

  bool Fits(Capacity need, Capacity beside) const;
  Error Refusal(Capacity need) const;
  Reservation Grant(Capacity need);
  void AdmitWaiters();
  void Report() const;

  Capacity limit_;
  Queueing queueing_;
  Watcher watcher_;
  Capacity used_;
  std::list<std::shared_ptr<Waiter>> queue_;
};

}  // namespace space::sandbox
