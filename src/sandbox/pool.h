// Clones of one template in its default shape, restored and warmed ahead of need, and paused. Each
// has its gateway, and is handed out once.
#pragma once

#include <deque>
#include <memory>

#include "egress/gateways.h"
#include "sandbox/snapshot_cache.h"

namespace space::sandbox {

class Pool {
 public:
  // Warming thaws a guest before it has its identity, so `spec` must have no startup.
  Pool(const Executor& executor, SnapshotCache* snapshots, egress::Gateways* gateways,
       TemplateSpecPtr spec, size_t size)
      : snapshots_(snapshots),
        gateways_(gateways),
        spec_(std::move(spec)),
        size_(size),
        refiller_(executor) {}

  void Start();
  // Destroys the members.
  Task<> Stop();

  struct Member {
    std::shared_ptr<vmm::Vm> vm;  // Paused.
    std::string base;             // The id of its template.
  };
  // With no VM if there is none of this kind.
  Member Take(const TemplateSpecPtr& spec, Shape shape);

  size_t size() const { return size_; }
  size_t ready() const { return ready_.size(); }
  const std::deque<Member>& members() const { return ready_; }

 private:
  Task<> Refill();
  Async<> AddMember(TemplatePtr from);

  SnapshotCache* snapshots_;
  egress::Gateways* gateways_;
  TemplateSpecPtr spec_;
  size_t size_;
  std::deque<Member> ready_;
  bool stopping_ = false;
  Condition changed_;
  TaskGroup refiller_;
};

}  // namespace space::sandbox
