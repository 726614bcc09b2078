// Pools of warm, paused VMs, one for each template and shape. Each VM has its gateway ready, and is
// handed out once. pool_sizing.h decides how many there are.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>

#include "egress/gateways.h"
#include "host/pool_sizing.h"
#include "host/snapshot_io.h"

namespace space::host {

class Pools final : public runtime::Pools {
 public:
  struct Member {
    std::shared_ptr<vmm::Vm> vm;
    Shape shape;
    std::string base;  // The id of its template.
    bool paused = false;
    Deadline verified_at;  // See LiveVm.
  };
  using Priority = Guard<Pools>;

  Pools(const Executor& executor, vmm::Vmm* vmm, TemplateCache* cache, SnapshotIo* snapshot_io,
        egress::Gateways* gateways, runtime::PoolOrders built_in, uint64_t budget_mib);

  // Boots `first`, which is built in, even if its pool is empty.
  void Start(const runtime::PoolKey& first);
  // Destroys the members.
  Task<> Close();

  Task<> SetOrders(runtime::PoolOrders orders) override;
  void SetFreeMemory(uint64_t free_mib) override;
  runtime::PoolStatus StatusOf(const runtime::PoolKey& key) const override;

  // Counts as demand. A snapshot needs no `shape`. If no VM is ready, it takes over one that is
  // being warmed, or else returns a Member with no VM.
  Task<Member> Take(std::string source, std::optional<Shape> shape);
  // Hold the result during a start that a client waits for, so that refills yield the CPU to it.
  Priority TakePriority();

  // The pools that hold a VM, or should.
  std::vector<runtime::PoolStatus> List() const;
  std::set<std::string> Bases() const;

 private:
  struct Refill {
    Member member;         // Has no VM until that is restored.
    bool awaited = false;  // By a Take.
    bool done = false;
  };
  struct Pool {
    runtime::PoolOrder order;
    Shape shape;
    Demand demand;
    size_t target = 0;
    std::deque<Member> ready;
    std::list<std::shared_ptr<Refill>> refills;
    size_t leaving = 0;
    Deadline retry_at;
    bool dropped = false;
    Condition changed;

    // What it will hold once its refills are done.
    size_t Expected() const;
    bool IsEmpty() const { return ready.empty() && refills.empty() && leaving == 0; }
  };
  using PoolPtr = std::shared_ptr<Pool>;

  const runtime::PoolOrders::value_type* FindOrder(const std::string& source) const;
  PoolPtr PoolFor(const runtime::PoolKey& key, const runtime::PoolOrder& order);
  void Disturb();
  Task<> Keep();
  Deadline Adjust();
  void Shrink(const PoolPtr& pool);
  Task<> Discard(PoolPtr pool, Member member);
  Task<> Boot(runtime::PoolKey key);
  Task<> Fill(PoolPtr pool, std::shared_ptr<Refill> refill);
  Async<> Make(const Pool* pool, Refill* refill);
  Task<Priority> AwaitLull(const Pool* pool);

  vmm::Vmm* vmm_;
  TemplateCache* cache_;
  SnapshotIo* snapshot_io_;
  egress::Gateways* gateways_;
  runtime::PoolOrders built_in_;
  runtime::PoolOrders orders_;
  uint64_t budget_mib_;
  uint64_t free_mib_ = 0;
  std::map<runtime::PoolKey, PoolPtr> pools_;
  size_t parallel_;      // No refill begins while this many VMs are starting.
  size_t starting_ = 0;  // For callers and for pools.
  bool disturbed_ = false;
  bool closed_ = false;
  Condition changed_;
  Condition lull_;
  TaskGroup tasks_;
};

}  // namespace space::host
