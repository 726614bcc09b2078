// Clones of one shape, restored and warmed ahead of need, and paused. Each is handed out once.
#pragma once

#include <deque>
#include <memory>

#include "sandbox/snapshot_cache.h"

namespace space::sandbox {

class Pool {
 public:
  Pool(const Executor& executor, SnapshotCache* snapshots, Shape shape, size_t size)
      : snapshots_(snapshots), shape_(shape), size_(size), refiller_(executor) {}

  void Start();
  // Destroys the members.
  Task<> Stop();

  // A paused VM, or null if there is none of this shape.
  std::shared_ptr<vmm::Vm> Take(Shape shape);

  size_t size() const { return size_; }
  size_t ready() const { return ready_.size(); }

 private:
  Task<> Refill();
  Async<> AddMember(std::shared_ptr<const vmm::Snapshot> snapshot);

  SnapshotCache* snapshots_;
  Shape shape_;
  size_t size_;
  std::deque<std::shared_ptr<vmm::Vm>> ready_;
  bool stopping_ = false;
  Condition changed_;
  TaskGroup refiller_;
};

}  // namespace space::sandbox
