// The part of Supervisor that recovers after a server or a VM has ended unexpectedly.
#include "base/log.h"
#include "io/concurrently.h"
#include "sandbox/supervisor.h"
#include "store/lost_disk_table.h"

namespace space::sandbox {
namespace {

using enum SandboxState;

// An adoption mostly waits for replies. This many keep the one event loop busy on any host.
constexpr size_t kAdoptedAtOnce = 64;

// The sandbox's delete was accepted, but its guest may still have unflushed writes to a volume.
bool HasVolumesToFlush(const Sandbox& sandbox) {
  return sandbox.state == kDeleting && !sandbox.vm.empty() && HasWritableVolume(sandbox);
}

}  // namespace

Async<> Supervisor::Recover(std::set<VmId> disks) {
  CO_TRY(co_await tags_->Load());
  CO_TRY_ASSIGN(const std::vector<JobPtr> forks, co_await registry_->Load());
  std::set<VmId> alive;
  std::vector<EntryPtr> local;
  for (const auto& [id, entry] : registry_->entries()) {
    const Sandbox& sandbox = entry->sandbox;
    if (HasVolumesToFlush(sandbox)) alive.insert(sandbox.vm);
    if (!HasLocalDisk(sandbox)) continue;
    (HasVm(sandbox.state) ? alive : disks).insert(sandbox.vm);
    local.push_back(entry);
  }
  CO_TRY(co_await runtime_->Open(std::move(alive), std::move(disks), this));
  CO_TRY(co_await ForEachConcurrently(std::move(local), kAdoptedAtOnce,
                                      std::bind_front(&Supervisor::Adopt, this)));
  for (const auto& [id, entry] : registry_->entries()) {
    const Sandbox& sandbox = entry->sandbox;
    if (!HasVolumesToFlush(sandbox)) continue;
    std::ignore = co_await runtime_->Adopt(sandbox.vm, sandbox.runtime, sandbox.spec.shape, false);
    runtime_->Condemn(sandbox.vm);
    co_await runtime_->network().Disconnect(sandbox.id, sandbox.vm);
  }
  for (const auto& [id, entry] : std::map(registry_->entries())) Start(entry);
  for (const JobPtr& fork : forks) Finish(fork);
  co_await tags_->UpdatePools();
  co_return co_await checkpoints_->Open();
}

// Gathers before and after the flush: a power cut could bring back what was dropped during it.
Task<runtime::TemplateNeeds> Supervisor::Needs() {
  runtime::TemplateNeeds needs;
  const auto gather = [&] {
    runtime::TemplateNeeds of_tags = tags_->Needs();
    needs.bases.merge(of_tags.bases);
    needs.roots.merge(of_tags.roots);
    for (const auto& [base, count] : registry_->bases()) needs.bases.insert(base);
    for (const auto& [id, entry] : registry_->awake()) {
      const Sandbox& sandbox = entry->sandbox;
      if (sandbox.image && sandbox.state == kCreating) needs.roots.insert(sandbox.image->root);
    }
  };
  gather();
  co_await registry_->Persist();
  gather();
  co_return needs;
}

Async<runtime::SnapshotRef> Supervisor::LatestSnapshot(VmId vm) {
  for (const auto& [id, entry] : registry_->entries()) {
    if (entry->sandbox.vm == vm) co_return co_await operations_->Unlock(entry->sandbox);
  }
  co_return MakeError(ErrorKind::kNotFound, "no sandbox has that VM");
}

Async<> Supervisor::Adopt(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state == kStopped) {
    if (runtime_->HasDisk(sandbox.vm)) co_return Ok();
    co_return co_await NoteLoss(entry, Loss::kHostRestarted, {.how = "its disk was found missing"});
  }
  const bool running = sandbox.state == kRunning;
  const Result<> adopted =
      co_await runtime_->Adopt(sandbox.vm, sandbox.runtime, sandbox.spec.shape, !running);
  if (adopted) {
    LogInfo("adopted ", sandbox.id.str());
    LogIfFailed(co_await runtime_->network().Connect(sandbox.org, sandbox.id, sandbox.vm,
                                                     sandbox.spec.network),
                sandbox.id.str());
    entry->unsettled = running;
    co_return Ok();
  }
  runtime::Ending ending = co_await operations_->Stop(sandbox.id, sandbox.vm, "has stopped");
  const bool restarted = co_await runtime_->HasLostGateway(sandbox.vm) &&
                         ending.cause == runtime::Ending::Cause::kVmmCrashed;
  if (restarted) ending.how = "the host was found to have restarted";
  const Loss loss = restarted ? Loss::kHostRestarted : LossOf(ending.cause);
  // The sandbox boots on its next use, so that a host does not start all its guests at once.
  co_return co_await NoteLoss(entry, loss, ending, entry->endings.Add(ending, After(0ms)));
}

Async<> Supervisor::NoteLoss(EntryPtr entry, Loss loss, runtime::Ending ending, std::string halt) {
  const Sandbox& sandbox = entry->sandbox;
  // Fail queued checkpoints and forks: the state that they were meant to save is gone.
  for (const JobPtr& job : std::deque(entry->jobs)) {
    if (job->kind() == OperationKind::kRollback) break;
    if (job->kind() != OperationKind::kCheckpoint && job->kind() != OperationKind::kFork) continue;
    co_await registry_->End(job, MakeError(ErrorKind::kInternal, ending.how), sandbox.state);
    std::erase(entry->jobs, job);
  }
  const Timestamp now = Now();
  Step step;
  if (sandbox.spec.hidden) {
    // A build cannot carry on from a disk alone.
    step.event = Event::kFailed;
    step.edit = [&](Sandbox& next) { next.failure = ending.how; };
  } else if (runtime_->HasDisk(sandbox.vm)) {
    step.event = Event::kStopped;
    step.edit = [&](Sandbox& next) {
      if (sandbox.state == kStopped) return;
      if (!halt.empty()) Halt(&next);
      NoteLostProcesses(loss, ending.how, &next);
      next.state_reason = next.halted ? halt : ClauseOf(ending.how);
      next.console = ending.console;
    };
  } else {
    step.event = sandbox.saved_at ? Event::kSuspended : Event::kFailed;
    if (loss == Loss::kWorkerLost)
      step.more.guards = {store::LostDiskTable::Insert(sandbox.vm, sandbox.id, now)};
    step.edit = [&](Sandbox& next) {
      next.updated_at = now;
      next.displaced = next.saved_at && (sandbox.state == kRunning || sandbox.displaced);
      next.vm = {};
      ++next.epoch;
      NoteLostDisk(loss, ending.how, &next);
      if (!next.saved_at) next.failure = ending.how;
    };
  }
  LogWarning(sandbox.id.str(), ": ", ending.how);
  co_return co_await registry_->CommitWithRetry(entry, std::move(step));
}

Task<> Supervisor::HandleEnding(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  const auto [vm, ending] = entry->ended.value_or(std::pair(VmId(), runtime::Ending()));
  if (sandbox.vm == vm) {
    entry->rescue.reset();
    co_await runtime_->network().Disconnect(sandbox.id, vm);
  }
  if (sandbox.vm == vm && HasVm(sandbox.state)) {
    const Reservation reservation = entry->capacity;
    entry->unsettled = false;
    std::ignore = co_await NoteLoss(entry, LossOf(ending.cause), ending,
                                    entry->endings.Add(ending, After(0ms)));
    // Boot again, unless a job has arrived. On a full disk, the boot waits for the next use.
    if (sandbox.displaced && entry->jobs.empty() && !draining && runtime_->CheckDiskSpace())
      Registry::Enqueue(entry.get(), OperationKind::kWake)->reservation = reservation;
  }
  if (entry->ended && entry->ended->first == vm) entry->ended.reset();
  entry->changed.NotifyAll();
}

}  // namespace space::sandbox
