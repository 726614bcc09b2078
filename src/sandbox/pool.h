// Clones of one snapshot, restored and warmed ahead of need, and paused. Each has its gateway, and
// is handed out once.
#pragma once

#include <deque>
#include <memory>

#include "egress/gateways.h"
#include "vmm/vmm.h"

namespace space::sandbox {

class Pool {
 public:
  struct Member {
    std::shared_ptr<vmm::Vm> vm;
    std::string base;  // The id of its template.
  };
  using Wanted = std::function<bool()>;
  struct Supplier {
    // Called before each round of filling, even with a size of 0. It may be null.
    std::function<Async<>(Wanted)> prepare;
    // A running clone, in the background.
    std::function<Async<Member>(Wanted)> clone;
  };

  Pool(const Executor& executor, egress::Gateways* gateways, Supplier supplier, size_t size)
      : gateways_(gateways), supplier_(std::move(supplier)), size_(size), refiller_(executor) {}

  void Start();
  // Destroys the members.
  Task<> Stop();

  // Paused, or with no VM if there is none.
  Member Take();

  size_t size() const { return size_; }
  size_t ready() const { return ready_.size(); }
  const std::deque<Member>& members() const { return ready_; }

 private:
  Task<> Refill();
  Async<> AddMember(Wanted wanted);

  egress::Gateways* gateways_;
  Supplier supplier_;
  size_t size_;
  std::deque<Member> ready_;
  bool stopping_ = false;
  Condition changed_;
  TaskGroup refiller_;
};

}  // namespace space::sandbox
