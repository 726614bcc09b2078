#include "host/pools.h"

#include <algorithm>

#include "base/host_size.h"
#include "base/log.h"
#include "host/templates/guest_setup.h"

namespace space::host {
namespace {

// Refills wait this long after a create, so that they do not slow its first command.
constexpr Duration kSettling = 100ms;
constexpr Duration kRetryDelay = 30s;
// So that neither a stream of creates nor a guest that hangs keeps every pool empty.
constexpr Duration kLullTimeout = 10s;
constexpr Duration kTakeOverTimeout = 2s;

}  // namespace

size_t Pools::Pool::Expected() const {
  return ready.size() + std::ranges::count(refills, false, &Refill::awaited);
}

Pools::Pools(const Executor& executor, vmm::Vmm* vmm, TemplateCache* cache, SnapshotIo* snapshot_io,
             egress::Gateways* gateways, runtime::PoolOrders built_in, uint64_t budget_mib)
    : vmm_(vmm),
      cache_(cache),
      snapshot_io_(snapshot_io),
      gateways_(gateways),
      built_in_(std::move(built_in)),
      orders_(built_in_),
      budget_mib_(budget_mib),
      parallel_(std::max<size_t>(1, HostCores() / 2)),
      tasks_(executor) {
  for (const auto& [key, order] : orders_) PoolFor(key, order)->order.floor = order.floor;
}

void Pools::Start(const runtime::PoolKey& first) {
  if (built_in_.at(first).floor == 0) tasks_.Spawn(Boot(first));
  tasks_.Spawn(Keep());
}

Task<> Pools::Boot(runtime::PoolKey key) {
  LogIfFailed(co_await cache_->Prepare(key.first, nullptr, key.second, [this] { return !closed_; }),
              "preparing ", key.first);
}

Task<> Pools::Close() {
  closed_ = true;
  co_await SetOrders({});
  co_await tasks_.Join();
}

const runtime::PoolOrders::value_type* Pools::FindOrder(const std::string& source) const {
  const auto found = orders_.lower_bound({source, Shape{0, 0, 0}});
  return found != orders_.end() && found->first.first == source ? &*found : nullptr;
}

// A new pool has no floor.
Pools::PoolPtr Pools::PoolFor(const runtime::PoolKey& key, const runtime::PoolOrder& order) {
  PoolPtr& pool = pools_[key];
  if (!pool) {
    pool = std::make_shared<Pool>(Pool{order, key.second});
    pool->order.floor = 0;
  }
  return pool;
}

Task<> Pools::SetOrders(runtime::PoolOrders orders) {
  for (const auto& [key, order] : built_in_) {
    const size_t floor = std::max(order.floor, orders[key].floor);
    (orders[key] = order).floor = floor;
  }
  orders_ = closed_ ? runtime::PoolOrders() : std::move(orders);
  std::vector<PoolPtr> dropped;
  for (const auto& [key, pool] : std::map(pools_)) {
    if (const runtime::PoolOrders::value_type* order = FindOrder(key.first)) {
      (pool->order = order->second).floor = 0;
      continue;
    }
    pool->dropped = true;
    pool->target = 0;
    Shrink(pool);
    dropped.push_back(pool);
    pools_.erase(key);
  }
  for (const auto& [key, order] : orders_) {
    if (order.floor > 0) PoolFor(key, order)->order = order;
  }
  changed_.NotifyAll();
  lull_.NotifyAll();
  for (const PoolPtr& pool : dropped) {
    while (!pool->IsEmpty()) co_await pool->changed.Wait(kNever);
  }
}

void Pools::SetFreeMemory(uint64_t free_mib) {
  free_mib_ = free_mib;
  if (budget_mib_ > 0) Disturb();
}

void Pools::Disturb() {
  if (!std::exchange(disturbed_, true)) changed_.NotifyAll();
}

Task<Pools::Member> Pools::Take(std::string source, std::optional<Shape> shape) {
  const runtime::PoolOrders::value_type* order = FindOrder(source);
  if (order == nullptr) co_return Member();
  const PoolPtr pool = PoolFor({source, shape.value_or(order->first.second)}, order->second);
  if (budget_mib_ > 0) pool->demand.Note(After(0ms));
  pool->retry_at = {};
  Disturb();
  if (!pool->ready.empty()) {
    Member member = std::move(pool->ready.front());
    pool->ready.pop_front();
    co_return member;
  }

  const auto found = std::ranges::find_if(
      pool->refills, [](const auto& each) { return each->member.vm && !each->awaited; });
  if (found == pool->refills.end()) co_return Member();
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may leave the list meanwhile.
  const std::shared_ptr<Refill> refill = *found;
  const std::shared_ptr<vmm::Vm> vm = refill->member.vm;
  refill->awaited = true;
  const bool promoted = (co_await vm->jail().MoveToForeground()).has_value();
  const Deadline deadline = After(kTakeOverTimeout);
  while (promoted && !refill->done && co_await pool->changed.Wait(deadline)) {
  }
  refill->awaited = false;
  Disturb();
  co_return refill->done ? std::move(refill->member) : Member();
}

Pools::Priority Pools::TakePriority() {
  ++starting_;
  return Priority([this] {
    if (--starting_ < parallel_) lull_.NotifyAll();
  });
}

Task<> Pools::Keep() {
  while (!closed_) {
    if (disturbed_) {
      co_await Sleep(kSettling);
      disturbed_ = false;
    } else {
      co_await changed_.Wait(Adjust());
    }
  }
}

// Returns when it must next be called, if nothing happens until then.
Deadline Pools::Adjust() {
  const Deadline now = After(0ms);
  std::erase_if(pools_, [now](const auto& each) {
    const Pool& pool = *each.second;
    return pool.order.floor == 0 && pool.IsEmpty() && pool.demand.NextChange(now) == kNever;
  });
  std::vector<PoolNeed> needs;
  for (const auto& [key, pool] : pools_)
    needs.push_back({pool->order.floor, pool->demand.Wanted(now), pool->shape.memory_mib});
  const std::vector<size_t> sizes = SizePools(needs, budget_mib_, free_mib_);

  Deadline next = kNever;
  for (size_t index = 0; const auto& [key, pool] : pools_) {
    pool->target = sizes[index++];
    Shrink(pool);
    while (pool->retry_at <= now && pool->Expected() < pool->target &&
           pool->refills.size() < parallel_)
      tasks_.Spawn(Fill(pool, pool->refills.emplace_back(std::make_shared<Refill>())));
    next = std::min(next, pool->demand.NextChange(now));
    if (pool->retry_at > now) next = std::min(next, pool->retry_at);
  }
  return next;
}

void Pools::Shrink(const PoolPtr& pool) {
  for (; pool->ready.size() > pool->target; pool->ready.pop_back()) {
    ++pool->leaving;
    tasks_.Spawn(Discard(pool, std::move(pool->ready.back())));
  }
}

Task<> Pools::Discard(PoolPtr pool, Member member) {
  co_await gateways_->Remove(member.vm->jail().vm());
  co_await member.vm->Destroy();
  member = {};
  --pool->leaving;
  pool->changed.NotifyAll();
}

Task<> Pools::Fill(PoolPtr pool, std::shared_ptr<Refill> refill) {
  Result<> made = co_await Make(pool.get(), refill.get());
  if (!made) {
    pool->retry_at = After(kRetryDelay);
    if (const std::shared_ptr<vmm::Vm> vm = std::exchange(refill->member.vm, nullptr))
      made = co_await vm->Abandon(made.error());
    const bool unbooted = pool->order.floor == 0 && made.error().kind == ErrorKind::kConflict;
    if (!pool->dropped && !unbooted) LogIfFailed(made, "filling a pool");
  }
  if (refill->member.vm && !refill->awaited) pool->ready.push_back(std::move(refill->member));
  refill->done = true;
  pool->refills.remove(refill);
  Shrink(pool);
  pool->changed.NotifyAll();
  changed_.NotifyAll();
}

Task<Pools::Priority> Pools::AwaitLull(const Pool* pool) {
  const Deadline deadline = After(kLullTimeout);
  while (starting_ >= parallel_ && !pool->dropped && co_await lull_.Wait(deadline)) {
  }
  co_return TakePriority();
}

// If the pool has shrunk meanwhile, it may succeed with no VM.
Async<> Pools::Make(const Pool* pool, Refill* refill) {
  const runtime::PoolOrder order = pool->order;
  Member& member = refill->member;
  member.shape = pool->shape;
  runtime::TemplateSpecPtr spec;
  TemplatePtr from;
  if (!order.unlock) {
    CO_TRY_ASSIGN(spec, co_await cache_->Obtain(order.name, order.image));
    // Demand alone boots nothing: it may be for a template whose boot fails.
    const auto wanted = [pool] { return !pool->dropped && pool->order.floor > 0; };
    CO_TRY_ASSIGN(from, co_await cache_->Get(spec, pool->shape, wanted));
    member.base = from->id;
  }
  Priority priority = co_await AwaitLull(pool);
  if (pool->ready.size() >= pool->target) co_return Ok();
  if (from) {
    CO_TRY_ASSIGN(member.vm, co_await cache_->Restore(from, {.background = true}));
  } else {
    CO_TRY_ASSIGN(runtime::SnapshotRef ref, co_await order.unlock());
    CO_TRY_ASSIGN(const SnapshotIo::SnapshotPtr snapshot,
                  co_await snapshot_io_->Open(std::move(ref), false));
    CO_TRY_ASSIGN(member.vm, co_await vmm_->Restore(snapshot.get(), {.background = true}));
  }
  if (order.image) priority.reset();  // A user's image may take minutes to warm.
  // Warming would thaw a start command before it has its identity.
  if (spec && !spec->startup) {
    const auto enough = [=] { return refill->awaited || pool->dropped; };
    CO_TRY(co_await WarmUp(&member.vm->guest(), !order.image, enough));
  }
  if (refill->awaited) co_return Ok();
  CO_TRY(co_await member.vm->Pause());
  member.paused = true;
  CO_TRY(co_await member.vm->jail().MoveToForeground());
  CO_TRY(co_await member.vm->PersistDisk());
  co_await gateways_->Prepare(member.vm->jail().vm());
  co_return Ok();
}

runtime::PoolStatus Pools::StatusOf(const runtime::PoolKey& key) const {
  const auto found = pools_.find(key);
  if (found == pools_.end()) return {};
  const Pool& pool = *found->second;
  return {pool.order.name,  pool.order.owner, pool.shape,
          pool.order.floor, pool.target,      pool.ready.size()};
}

std::vector<runtime::PoolStatus> Pools::List() const {
  std::vector<runtime::PoolStatus> list;
  for (const auto& [key, pool] : pools_) {
    if (pool->order.floor > 0 || pool->target > 0 || !pool->IsEmpty())
      list.push_back(StatusOf(key));
  }
  return list;
}

std::set<std::string> Pools::Bases() const {
  std::set<std::string> bases;
  for (const auto& [key, pool] : pools_) {
    for (const Member& member : pool->ready) bases.insert(member.base);
    for (const auto& refill : pool->refills) bases.insert(refill->member.base);
  }
  return bases;
}

}  // namespace space::host
