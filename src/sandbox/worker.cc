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
      pool_(jails->executor(), &snapshots_, gateways, *templates_.Find(kBaseTemplate),
            options.pool_size),
      restoring_(jails->executor(), std::max<size_t>(2, std::thread::hardware_concurrency())),
      tasks_(jails->executor()) {}

Async<> Worker::Open(std::set<VmId> keep, SnapshotCache::InUse in_use) {
  CO_TRY(co_await jails_->Sweep(std::move(keep)));
  CO_TRY(co_await snapshots_.Open([this, in_use] {
    std::set<std::string> bases = in_use();
    for (const Pool::Member& member : pool_.members()) bases.insert(member.base);
    return bases;
  }));
  pool_.Start();
  co_return Ok();
}

Task<> Worker::Close() {
  co_await pool_.Stop();
  co_await gateways_->Close();
}

Async<> Worker::Adopt(VmId id, std::string runtime, Shape shape, bool paused) {
  co_await gateways_->Adopt(id);
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await vmm::AdoptVm(jails_, id, std::move(runtime)));
  vms_[id] = std::make_shared<LiveVm>(jails_, std::move(vm), shape, options_.guest_timeout);
  if (paused) vms_[id]->NotePaused();
  co_return Ok();
}

Async<Worker::Started> Worker::Start(SandboxId sandbox, std::string template_reference, Shape shape,
                                     Environment env) {
  CO_TRY_ASSIGN(const TemplateSpecPtr spec, templates_.Find(template_reference));
  if (Pool::Member member = pool_.Take(spec, shape); member.vm) {
    const Result<VmId> claimed =
        co_await Claim(std::move(member.vm), Origin::kPool, shape, sandbox, env);
    if (claimed) co_return Started{*claimed, std::move(member.base)};
    LogIfFailed(claimed, "a member of the pool was unusable");
  }
  awaiting_snapshot_.insert(sandbox);
  const Result<TemplatePtr> from =
      co_await snapshots_.Get(spec, shape, [&] { return awaiting_snapshot_.contains(sandbox); });
  awaiting_snapshot_.erase(sandbox);
  if (!from) co_return from.error();
  const auto turn = co_await restoring_.Take((*from)->id);
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await snapshots_.Restore(*from, false));
  const Origin origin = spec->startup ? Origin::kFrozenTemplate : Origin::kTemplate;
  CO_TRY_ASSIGN(const VmId id,
                co_await Claim(std::move(vm), origin, shape, sandbox, std::move(env)));
  co_return Started{id, (*from)->id};
}

Async<VmId> Worker::Restore(SandboxId sandbox, SnapshotRef from, Environment env) {
  if (const std::string& fault = vmm_->runtime().fault; !fault.empty())
    co_return MakeError(ErrorKind::kUnsupported, fault);
  awaiting_snapshot_.insert(sandbox);
  const auto turn = co_await restoring_.Take(from.manifest);
  if (awaiting_snapshot_.erase(sandbox) == 0) co_return NotRunning("was deleted");
  CO_TRY_ASSIGN(const Archive::SnapshotPtr snapshot,
                co_await archive_.Open(std::move(from), false));
  const auto vm = co_await vmm_->Restore(snapshot.get(), false);
  if (vm)
    co_return co_await Claim(*vm, Origin::kSnapshot, snapshot->shape, sandbox, std::move(env));
  Error error = vm.error();
  if (error.kind == ErrorKind::kInternal || error.kind == ErrorKind::kGuest)
    error.message += ". If this persists, boot_from_disk keeps its files and loses its processes";
  co_return error;
}

Async<VmId> Worker::Claim(std::shared_ptr<vmm::Vm> vm, Origin origin, Shape shape,
                          SandboxId sandbox, Environment env) {
  const VmId id = vm->jail().vm();
  TaskGroup meanwhile(jails_->executor());
  meanwhile.Spawn(gateways_->Prepare(id));
  Result<> ready = Ok();
  if (origin == Origin::kPool) ready = co_await vm->Resume();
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
