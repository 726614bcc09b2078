// Clones of one shape, restored and warmed ahead of need, and paused. Each has its gateway, and
// is handed out once.
#pragma once

#include <deque>
#include <memory>

#include "egress/gateways.h"
#include "sandbox/snapshot_cache.h"

namespace space::sandbox {

class Pool {
 public:
  Pool(const Executor& executor, SnapshotCache* snapshots, egress::Gateways* gateways, Shape shape,
       size_t size)
      : snapshots_(snapshots),
        gateways_(gateways),
        shape_(shape),
        size_(size),
        refiller_(executor) {}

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
  egress::Gateways* gateways_;
  Shape shape_;
  size_t size_;
  std::deque<std::shared_ptr<vmm::Vm>> ready_;
  bool stopping_ = false;
  Condition changed_;
  TaskGroup refiller_;
};

}  // namespace space::sandbox
