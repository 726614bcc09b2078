#include "sandbox/worker.h"

#include <thread>

#include "base/log.h"
#include "sandbox/preparation.h"
#include "vmm/runtimes.h"

namespace space::sandbox {
namespace {

constexpr Duration kIdentifyPatience = 60s;

Task<> Ignoring(Async<std::string> call) { std::ignore = co_await std::move(call); }
Task<> EndIfHung(std::shared_ptr<LiveVm> live) { co_await live->EndIfHung(); }

}  // namespace

Worker::Worker(vmm::Jails* jails, vmm::Vmm* vmm, Templates templates, egress::Gateways* gateways,
               snapshot::BlobStore* store, const std::string& state, WorkerOptions options)
    : jails_(jails),
      vmm_(vmm),
      gateways_(gateways),
      options_(options),
      machine_(vmm->Machine()),
      templates_(std::move(templates)),
      snapshots_(jails, vmm, &templates_, state, gateways->interception_root()),
      archive_(store, jails, vmm, &snapshots_),
      pool_(jails->executor(), gateways,
            SupplierFor({.template_reference = std::string(kBaseTemplate)}, options.default_shape),
            options.pool_size),
      restoring_(jails->executor(), std::max<size_t>(2, std::thread::hardware_concurrency())),
      tasks_(jails->executor()) {}

Async<> Worker::Open(std::set<VmId> keep, SnapshotCache::InUse in_use) {
  CO_TRY(co_await jails_->Sweep(std::move(keep)));
  CO_TRY(co_await snapshots_.Open(std::bind_front(&Worker::Needs, this, std::move(in_use))));
  pool_.Start();
  co_return Ok();
}

Task<> Worker::Close() {
  closed_ = true;
  co_await SetPools({});
  co_await pool_.Stop();
  co_await gateways_->Close();
}

Task<SnapshotCache::Needs> Worker::Needs(SnapshotCache::InUse in_use) {
  SnapshotCache::Needs needs = co_await in_use();
  for (const Pool::Member& member : pool_.members()) needs.bases.insert(member.base);
  for (const auto& [key, pool] : pools_) {
    for (const Pool::Member& member : pool->members()) needs.bases.insert(member.base);
  }
  co_return needs;
}

Async<> Worker::Prepare(std::string template_reference, BuiltImagePtr image, Shape shape,
                        Pool::Wanted wanted) {
  CO_TRY_ASSIGN(const TemplateSpecPtr spec, snapshots_.Resolve(template_reference, image));
  CO_TRY(co_await snapshots_.Get(spec, shape, std::move(wanted)));
  co_return Ok();
}

Async<Pool::Member> Worker::CloneTemplate(std::string template_reference, BuiltImagePtr image,
                                          Shape shape, Pool::Wanted wanted) {
  CO_TRY_ASSIGN(const TemplateSpecPtr spec, snapshots_.Resolve(template_reference, image));
  CO_TRY_ASSIGN(const TemplatePtr from, co_await snapshots_.Get(spec, shape, std::move(wanted)));
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await snapshots_.Restore(from, true));
  // Warming would thaw a start command before it has its identity.
  if (!spec->startup) {
    const Result<> warmed = co_await WarmUp(&vm->guest(), !image);
    if (!warmed) co_return co_await vm->Abandon(warmed.error());
  }
  co_return Pool::Member{std::move(vm), from->id};
}

Async<Pool::Member> Worker::CloneSnapshot(std::function<Async<SnapshotRef>()> unlock) {
  if (const std::string& fault = vmm_->runtime().fault; !fault.empty())
    co_return MakeError(ErrorKind::kUnsupported, fault);
  CO_TRY_ASSIGN(SnapshotRef from, co_await unlock());
  CO_TRY_ASSIGN(const Archive::SnapshotPtr snapshot,
                co_await archive_.Open(std::move(from), false));
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await vmm_->Restore(snapshot.get(), true));
  co_return Pool::Member{std::move(vm)};
}

Pool::Supplier Worker::SupplierFor(PoolOrder order, Shape shape) {
  if (order.unlock) {
    return {.clone = [this, unlock = std::move(order.unlock)](const Pool::Wanted&) {
      return CloneSnapshot(unlock);
    }};
  }
  // Even with no pool, the first has the template booted before a create needs it.
  return {
      std::bind_front(&Worker::Prepare, this, order.template_reference, order.image, shape),
      std::bind_front(&Worker::CloneTemplate, this, order.template_reference, order.image, shape)};
}

Task<> Worker::SetPools(std::map<PoolKey, PoolOrder> orders) {
  if (closed_) orders.clear();
  std::vector<std::shared_ptr<Pool>> dropped;
  std::erase_if(pools_, [&](const auto& each) {
    const auto order = orders.find(each.first);
    if (order != orders.end() && order->second.size == each.second->size()) return false;
    dropped.push_back(each.second);
    return true;
  });
  for (const auto& [key, order] : orders) {
    std::shared_ptr<Pool>& pool = pools_[key];
    if (pool) continue;
    pool = std::make_shared<Pool>(jails_->executor(), gateways_, SupplierFor(order, key.second),
                                  order.size);
    pool->Start();
  }
  for (const std::shared_ptr<Pool>& pool : dropped) co_await pool->Stop();
}

size_t Worker::ReadyIn(const PoolKey& key) const {
  const auto found = pools_.find(key);
  return found == pools_.end() ? 0 : found->second->ready();
}

Pool::Member Worker::TakeFromPool(const PoolKey& key) {
  if (ReadyIn(key) > 0) return pools_.at(key)->Take();
  const bool is_base = key.first == kBaseTemplate && key.second == options_.default_shape;
  return is_base ? pool_.Take() : Pool::Member();
}

Async<> Worker::Adopt(VmId id, std::string runtime, Shape shape, bool paused) {
  co_await gateways_->Adopt(id);
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await vmm::AdoptVm(jails_, id, std::move(runtime)));
  vms_[id] = std::make_shared<LiveVm>(jails_, std::move(vm), shape, options_.guest_timeout);
  if (paused) vms_[id]->NotePaused();
  co_return Ok();
}

Async<Worker::Started> Worker::Start(SandboxId sandbox, std::string template_reference,
                                     BuiltImagePtr image, Shape shape, Environment env,
                                     vmm::Drives drives) {
  CO_TRY_ASSIGN(const TemplateSpecPtr spec, snapshots_.Resolve(template_reference, image));
  const Origin origin = spec->startup ? Origin::kFrozenTemplate : Origin::kTemplate;
  const PoolKey key(image ? image->digest : spec->name, shape);
  if (Pool::Member member = drives.empty() ? TakeFromPool(key) : Pool::Member(); member.vm) {
    const Result<VmId> claimed =
        co_await Claim(std::move(member.vm), origin, true, shape, sandbox, env);
    if (claimed) co_return Started{*claimed, std::move(member.base)};
    LogIfFailed(claimed, "a member of the pool was unusable");
  }
  awaiting_snapshot_.insert(sandbox);
  const Result<TemplatePtr> from = co_await snapshots_.Get(
      spec, shape, [&] { return awaiting_snapshot_.contains(sandbox); }, vmm::SlotsFor(drives));
  awaiting_snapshot_.erase(sandbox);
  if (!from) co_return from.error();
  const auto turn = co_await restoring_.Take((*from)->id);
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm,
                co_await snapshots_.Restore(*from, false, std::move(drives)));
  CO_TRY_ASSIGN(const VmId id,
                co_await Claim(std::move(vm), origin, false, shape, sandbox, std::move(env)));
  co_return Started{id, (*from)->id};
}

Async<VmId> Worker::Restore(SandboxId sandbox, SnapshotRef from, Environment env,
                            vmm::Drives drives) {
  if (const std::string& fault = vmm_->runtime().fault; !fault.empty())
    co_return MakeError(ErrorKind::kUnsupported, fault);
  // A snapshot has only one shape.
  if (const auto pool = pools_.lower_bound({from.manifest, Shape{0, 0, 0}});
      drives.empty() && pool != pools_.end() && pool->first.first == from.manifest &&
      pool->second->ready() > 0) {
    const Result<VmId> claimed = co_await Claim(pool->second->Take().vm, Origin::kSnapshot, true,
                                                pool->first.second, sandbox, env);
    if (claimed) co_return claimed;
    LogIfFailed(claimed, "a member of the pool was unusable");
  }
  awaiting_snapshot_.insert(sandbox);
  const auto turn = co_await restoring_.Take(from.manifest);
  if (awaiting_snapshot_.erase(sandbox) == 0) co_return NotRunning("was deleted");
  CO_TRY_ASSIGN(const Archive::SnapshotPtr snapshot,
                co_await archive_.Open(std::move(from), false));
  const auto vm = co_await vmm_->RestoreWith(std::move(drives), snapshot.get(), false);
  if (vm)
    co_return co_await Claim(*vm, Origin::kSnapshot, false, snapshot->shape, sandbox,
                             std::move(env));
  Error error = vm.error();
  if (error.kind == ErrorKind::kInternal || error.kind == ErrorKind::kGuest)
    error.message += ". If this persists, boot_from_disk keeps its files and loses its processes";
  co_return error;
}

Async<VmId> Worker::Claim(std::shared_ptr<vmm::Vm> vm, Origin origin, bool paused, Shape shape,
                          SandboxId sandbox, Environment env) {
  const VmId id = vm->jail().vm();
  TaskGroup meanwhile(jails_->executor());
  meanwhile.Spawn(gateways_->Prepare(id));
  Result<> ready = Ok();
  if (paused) ready = co_await vm->Resume();
  if (ready) {
    ready = co_await Identify(&vm->guest(), sandbox, std::move(env), origin == Origin::kSnapshot,
                              kIdentifyPatience);
  }
  if (ready && origin == Origin::kFrozenTemplate)
    ready = co_await vm->guest().Release(kIdentifyPatience);
  co_await meanwhile.Join();
  if (!ready) {
    co_await gateways_->Remove(id);
    co_return co_await vm->Abandon(ready.error());
  }
  vms_[id] = std::make_shared<LiveVm>(jails_, std::move(vm), shape, options_.guest_timeout);
  co_return id;
}

Result<Worker::LivePtr> Worker::Find(const VmId& id) const {
  const auto found = vms_.find(id);
  if (found == vms_.end()) return NotRunning("is no longer running");
  return found->second;
}

bool Worker::HasSlots(const VmId& id) const {
  const LivePtr live = Find(id).value_or(nullptr);
  return live && live->vm().slots() == vmm::Slots::kWith;
}

Task<std::string> Worker::WaitForEnd(VmId id) {
  const LivePtr live = Find(id).value_or(nullptr);
  if (!live) co_return "the VMM ended";
  while (!co_await live->vm().jail().WaitForExit(After(4 * options_.guest_timeout)))
    co_await live->EndIfHung();
  std::string ending = co_await live->vm().Destroy(NotRunning("has stopped"));
  vms_.erase(id);
  co_return ending;
}

Task<> Worker::Destroy(VmId id, std::string why) {
  if (const LivePtr live = Find(id).value_or(nullptr)) {
    co_await live->vm().Destroy(NotRunning(why));
    vms_.erase(id);
  }
}

// A guest that falls silent may be a sign of a VMM that hangs.
template <typename T>
Result<T> Worker::Noticing(const LivePtr& live, Result<T> outcome) {
  if (!outcome && outcome.error().kind == ErrorKind::kGuest) tasks_.Spawn(EndIfHung(live));
  return outcome;
}

Async<> Worker::Pause(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return co_await live->Pause();
}

Async<> Worker::Resume(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return Noticing(live, co_await live->Resume());
}

Async<Saved> Worker::Save(VmId id, SnapshotRef previous, snapshot::Description description,
                          Saving how) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  CO_TRY_ASSIGN(const bool flushed, co_await live->Sync());  // Which a guest can drag out.
  const Semaphore::Permit turn = co_await saving_.Acquire(kNever);
  const bool was_paused = live->paused();
  auto captured = std::make_unique<Result<LiveVm::Captured>>(co_await (
      how.last || was_paused ? live->CaptureAndStop(how.whole) : live->CaptureAndRunOn(how.whole)));
  Result<Saved> saved = *captured ? Saved() : Result<Saved>(captured->error());
  if (saved) {
    description.quiet = (*captured)->quiet;
    saved = co_await archive_.Store(std::move(previous), &(*captured)->capture,
                                    std::move(description), how.last || how.whole);
    if (saved) std::tie(saved->pause, saved->flushed) = std::pair((*captured)->pause, flushed);
  }
  // Freeing gigabytes takes a while.
  co_await jails_->threads().Run([&] { return std::exchange(captured, nullptr) != nullptr; });
  if (was_paused && !(how.last && saved)) LogIfFailed(co_await live->Pause(), "pausing ", id.str());
  co_return saved;
}

Async<> Worker::MarkSaved(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return co_await live->MarkSaved();
}

Async<std::string> Worker::Exchange(VmId id, uint8_t op, std::string payload, Duration extra) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return Noticing(live, co_await live->Exchange(op, std::move(payload), extra));
}

void Worker::Post(const VmId& id, uint8_t op, std::string payload) {
  if (const auto live = Find(id); live && (*live)->vm().guest().connected()) {
    tasks_.Spawn(Ignoring(Exchange(id, op, std::move(payload), 1min)));
  }
}

Async<launcher::Usage> Worker::ReadUsage(VmId id) {
  CO_TRY_ASSIGN(const LivePtr live, Find(id));
  co_return co_await live->vm().jail().ReadUsage();
}

}  // namespace space::sandbox
