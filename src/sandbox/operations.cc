#include "sandbox/operations.h"

#include "base/log.h"
#include "guest_io/guest_handle.h"

namespace space::sandbox {
namespace {

using enum SandboxState;

Sandbox ChildOf(const Sandbox& parent, const OperationArguments& arguments) {
  Sandbox child = parent;
  child.id = SandboxId::New();
  child.spec.name.clear();
  std::erase_if(child.spec.volumes, [](const VolumeMount& each) { return !each.read_only; });
  for (const auto& [name, value] : arguments.metadata) child.spec.metadata[name] = value;
  if (arguments.lifetime > 0ms) child.spec.lifetime.span = arguments.lifetime;
  child.ends_at.reset();
  child.state = kCreating;
  child.vm = {};
  child.failure = child.state_reason = child.notice = child.console = "";
  child.recovery = {};
  child.displaced = child.halted = false;
  child.created_at = child.updated_at = Now();
  child.epoch = parent.epoch + 1;
  child.forked_from = parent.id;
  return child;
}

}  // namespace

Async<> Operations::Perform(EntryPtr entry, JobPtr job) {
  using enum OperationKind;
  const Sandbox& sandbox = entry->sandbox;
  if (job->kind() == kCreate) co_return co_await Create(entry, job);
  // A guest that is held for a full disk could not take part in any job.
  if (HasVm(sandbox.state) || entry->rescue) CO_TRY(runtime_->CheckDiskSpace());
  if (job->rescues) co_return co_await Rescue(entry, job);
  co_await EndRescue(entry);
  if (job->kind() == kRollback) co_return co_await Rollback(entry, job);
  if (sandbox.state == kFailed) co_return NotRunning(sandbox);
  const bool stopped = sandbox.state == kStopped;
  if (stopped && job->kind() == kSuspend) co_return co_await SuspendStopped(entry, job);
  // The sandbox has no VM already. The step only records that it must not wake by itself.
  if ((sandbox.displaced || stopped) && (job->kind() == kPause || job->kind() == kSuspend) &&
      !job->displaces)
    co_return co_await registry_->CommitWithRetry(entry, {.ends = job});
  switch (job->kind()) {
    case kPause: co_return co_await Pause(entry, job);
    case kSuspend: co_return co_await Suspend(entry, job);
    case kWake: co_return co_await Wake(entry, job);
    case kRestart: co_return co_await Restart(entry, job);
    case kCheckpoint:
      co_return co_await (job->operation.arguments.as_template ? SaveAsTemplate(entry, job)
                                                               : TakeCheckpoint(entry, job));
    case kFork: co_return co_await Fork(entry, job);
    default:
      co_return MakeError(ErrorKind::kUnsupported, "this release does not know the operation");
  }
}

Task<> Operations::Settle(EntryPtr entry) {
  Result<> resumed = co_await runtime_->Resume(entry->sandbox.vm);
  // A server may have died in a rollback, between storing the new VM and mounting them.
  if (resumed && !entry->sandbox.spec.volumes.empty())
    resumed = co_await volumes_->Mount(&entry->sandbox, entry->sandbox.vm);
  entry->unsettled = !resumed;
  if (entry->sandbox.state == kRunning) LogIfFailed(resumed, "resuming ", entry->sandbox.id.str());
}

Task<runtime::Ending> Operations::Stop(SandboxId sandbox, VmId vm, std::string why) {
  runtime::Ending ending = co_await runtime_->Stop(vm, std::move(why));
  co_await runtime_->network().Disconnect(std::move(sandbox), std::move(vm));
  co_return ending;
}

Task<> Operations::Retire(EntryPtr entry, VmId vm, std::string why) {
  if (vm.empty()) co_return;
  if (entry->gone) {
    co_await runtime_->Stop(vm, std::move(why));
  } else {
    co_await runtime_->Destroy(vm, std::move(why));
  }
  co_await runtime_->network().Disconnect(entry->sandbox.id, std::move(vm));
}

Task<> Operations::RetireLast(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  if (HasWritableVolume(sandbox)) {
    runtime_->Condemn(sandbox.vm);
    // The VM may be paused, or have been left stopped by a job that the delete overtook.
    std::ignore = co_await runtime_->Resume(sandbox.vm);
    co_await volumes_->Flush(&sandbox, true);
  }
  co_await Retire(entry, sandbox.vm, "was deleted");
  entry->rescue.reset();
  co_await volumes_->Disown(&sandbox, false);
}

Async<Reservation> Operations::Reserve(Shape shape, size_t count, bool queues) {
  CO_TRY_ASSIGN(Reservation reservation,
                co_await registry_->admission().Reserve(shape, count, queues));
  constexpr uint64_t kLeastFree = 256 * kMiB;
  if (const uint64_t free = runtime_->FreeDiskBytes();
      free < kLeastFree || !runtime_->CheckDiskSpace()) {
    co_return MakeError(ErrorKind::kCapacity, "the host's disk has only ", free / kMiB,
                        " MiB free; delete a sandbox, or free some space");
  }
  co_return reservation;
}

Async<> Operations::TakeCapacity(EntryPtr entry, JobPtr job, size_t count) {
  entry->reservation = std::move(job->reservation);
  const Sandbox& sandbox = entry->sandbox;
  if (!entry->reservation) {
    CO_TRY_ASSIGN(entry->reservation, co_await Reserve(sandbox.spec.shape, count));
  }
  // Quotas count a fork's children as they are stored, and still count a sandbox that is moving.
  if (job->kind() == OperationKind::kFork || (sandbox.displaced && sandbox.state == kSuspended))
    co_return Ok();
  co_return co_await registry_->quotas().AdmitWake(sandbox.org, sandbox.id);
}

// The job may date from an earlier server with another VMM, so record the VMM that it got.
void Operations::NoteVm(const VmId& vm, Sandbox* sandbox) const {
  const runtime::Info& host = runtime_->info();
  sandbox->vm = vm;
  sandbox->runtime = host.vmm;
  sandbox->accelerator = host.accelerator;
  sandbox->machine = host.machine;
}

Async<Operations::Snapshot> Operations::Open(OrgId org, std::string manifest, Timestamp time) {
  CO_TRY_ASSIGN(runtime::SnapshotRef ref,
                co_await keys_->Unlock(std::move(org), std::move(manifest)));
  co_return Snapshot{std::move(ref), time};
}

Async<Operations::Snapshot> Operations::OpenLatest(const Sandbox* sandbox) {
  return Open(sandbox->org, sandbox->manifest, sandbox->saved_at.value_or(Now()));
}

Async<Operations::Snapshot> Operations::Save(EntryPtr entry, JobPtr job, bool last, bool clone) {
  const Sandbox& sandbox = entry->sandbox;
  CO_TRY_ASSIGN(Snapshot snapshot, co_await OpenLatest(&sandbox));
  if (IsAsleep(sandbox.state) && !HasLocalDisk(sandbox)) co_return snapshot;
  runtime::Saving how{.last = last, .clone = clone};
  if (job->is_own() && !job->displaces)
    how.awaited = [entry] { return entry->jobs.size() > 1 || entry->moving; };
  Result<runtime::Saved> saved;
  // If the previous snapshot is damaged, save again in full: the VM still has all the data.
  for (const bool whole : {false, true}) {
    snapshot::Description description{sandbox.spec.shape, sandbox.machine, sandbox.base};
    if (sandbox.state == kStopped) {
      saved = co_await runtime_->SaveDisk(sandbox.vm, snapshot.ref, std::move(description));
    } else {
      description.volumes = volumes_->Describe(sandbox, last);
      how.whole = whole;
      saved = co_await runtime_->Save(sandbox.vm, snapshot.ref, std::move(description), how);
    }
    if (saved) break;
    checkpoints_->CollectSoon(sandbox.org);
    if (sandbox.state == kRunning) co_await Settle(entry);
    if (whole || !saved.error().Is(reason::kSnapshotDamaged)) co_return saved.error();
    LogWarning("saving all of ", sandbox.id.str(), " again, as ", saved.error().message);
  }
  const int64_t tenths = saved->pause.count() / 100;
  LogInfo("saved ", sandbox.id.str(), ": paused ", tenths / 10, '.', tenths % 10, " ms, ",
          saved->stored_bytes, " bytes stored");
  snapshot.ref.manifest = saved->manifest;
  snapshot.time = Now();
  snapshot.saved = std::move(*saved);
  co_return snapshot;
}

Async<> Operations::Keep(EntryPtr entry, const Snapshot* snapshot, Step step) {
  const bool replaces = entry->sandbox.manifest != snapshot->ref.manifest;
  const bool has_data = !snapshot->saved.manifest.empty();
  step.edit = [snapshot, edit = std::move(step.edit)](Sandbox& next) {
    next.manifest = snapshot->ref.manifest;
    if (!next.manifest.empty()) next.saved_at = snapshot->time;
    if (next.state != kFailed) next.failure.clear();
    if (edit) edit(next);
  };
  const bool runs_on = step.event == Event::kUpdated && HasVm(entry->sandbox.state);
  const Result<> stored = co_await registry_->CommitWithRetry(entry, std::move(step));
  if (replaces) checkpoints_->CollectSoon(entry->sandbox.org);
  CO_TRY(stored);
  co_await registry_->Persist();
  if (has_data && runs_on)
    LogIfFailed(co_await runtime_->MarkSaved(entry->sandbox.vm), "after saving ",
                entry->sandbox.id.str());
  co_return Ok();
}

// A sleeping guest cannot be asked which sessions have ended, so the list is stored beforehand.
Task<std::optional<std::set<std::string>>> Operations::ListCommands(const Sandbox* sandbox) {
  if (sandbox->state != kRunning) co_return sandbox->live_commands;
  constexpr uint32_t kMostCommands = 512;
  constexpr size_t kLongestId = 64;
  const guest_io::Guest guest(runtime_, sandbox->vm);
  const auto list =
      co_await guest.CallUntil(wire::ListProcesses{.limit = kMostCommands}, After(2s));
  const wire::ProcessList found =
      list.value_or(std::nullopt).value_or(wire::ProcessList{.more = true});
  if (found.more || found.processes.size() > kMostCommands) co_return std::nullopt;
  std::set<std::string> ids;
  for (const wire::ProcessInfo& each : found.processes) ids.insert(each.id.substr(0, kLongestId));
  co_return ids;
}

Async<> Operations::Pause(EntryPtr entry, JobPtr job) {
  if (entry->sandbox.state != kRunning) co_return Ok();
  entry->phase = "pausing";
  const auto commands = co_await ListCommands(&entry->sandbox);
  co_await volumes_->Flush(&entry->sandbox, false);  // It may be deleted without running again.
  const Result<> paused = co_await runtime_->Pause(entry->sandbox.vm);
  const auto edit = [&](Sandbox& next) { next.live_commands = commands; };
  if (paused)
    co_return co_await registry_->CommitWithRetry(
        entry, {.event = Event::kPaused, .edit = edit, .ends = job});
  co_await Settle(entry);
  co_return paused;
}

// The sandbox stays stopped. Its disk is encrypted, and in a cluster it can outlive this worker.
Async<> Operations::SuspendStopped(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  const VmId vm = sandbox.vm;
  CO_TRY_ASSIGN(const Snapshot snapshot, co_await Save(entry, job, true));
  const auto edit = [&](Sandbox& next) {
    next.vm = {};
    if (job->displaces)
      std::tie(next.displaced, next.ends_at) = std::pair(sandbox.displaced, sandbox.ends_at);
  };
  CO_TRY(co_await Keep(entry, &snapshot, {.edit = edit, .ends = job}));
  co_await Retire(entry, vm, "was suspended");
  co_await volumes_->Disown(&sandbox, false);
  co_return Ok();
}

Async<> Operations::Suspend(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state == kSuspended) co_return Ok();
  if (job->is_own() && !job->displaces &&
      !CanLoadMemory(runtime_->info().machine, sandbox.machine) &&
      !runtime_->MustNotRun(sandbox.machine)) {
    co_return MakeError(ErrorKind::kConflict, "it runs on ", sandbox.machine,
                        ", so this server could not load its memory again");
  }
  entry->phase = "suspending";
  const VmId vm = sandbox.vm;
  const auto commands = co_await ListCommands(&sandbox);
  const Duration recently = 2 * ActivityInterval(sandbox.spec.idle_timeout);
  const bool interrupts =
      !job->reason.empty() && !job->displaces && !Passed(entry->last_busy + recently);
  CO_TRY_ASSIGN(const Snapshot snapshot, co_await Save(entry, job, true));
  if (const Result<> uploaded = co_await volumes_->Upload(&sandbox, true); !uploaded) {
    if (sandbox.state == kRunning) co_await Settle(entry);
    if (sandbox.state == kPaused) LogIfFailed(co_await runtime_->Pause(vm), "pausing ", vm.str());
    co_return uploaded;
  }
  const auto edit = [&](Sandbox& next) {
    next.vm = {};
    next.disk_only = next.disk_only && snapshot.saved.flushed;
    next.displaced = job->displaces && sandbox.state == kRunning;
    next.state_reason = job->reason;
    next.live_commands = commands;
    if (interrupts) NoteFrozenAtWork(&next);
  };
  // This fails only for a sandbox that has failed, gone or is being deleted. Its VM must go too.
  const Result<> kept =
      co_await Keep(entry, &snapshot, {.event = Event::kSuspended, .edit = edit, .ends = job});
  if (!kept && sandbox.state == kDeleting) co_return kept;  // RetireLast flushes its volumes first.
  co_await Retire(entry, vm, kept ? "was suspended" : "was deleted");
  if (kept) co_await volumes_->Disown(&sandbox, true);
  co_return kept;
}

Async<> Operations::TakeCheckpoint(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  const bool rolling = job->is_own();
  const std::string name = rolling ? NameWithTime(Checkpoints::kRollingPrefix, Now())
                                   : job->operation.arguments.checkpoint;
  if (!rolling) CO_TRY(co_await checkpoints_->CheckCanAdd(sandbox.id, name));
  CO_TRY_ASSIGN(const Snapshot snapshot, co_await Save(entry, job, false));
  CO_TRY(co_await volumes_->Upload(&sandbox, false));
  const Checkpoint checkpoint{rolling ? SnapshotId::New() : CheckpointIdOf(job->operation),
                              sandbox.org,
                              sandbox.id,
                              name,
                              rolling,
                              snapshot.ref.manifest,
                              snapshot.saved.stored_bytes,
                              Now()};
  CO_TRY(co_await Keep(entry, &snapshot, {.ends = job, .more = {.checkpoint = checkpoint}}));
  co_return rolling ? co_await checkpoints_->Thin(entry) : Ok();
}

Async<> Operations::SaveAsTemplate(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  const OperationArguments& arguments = job->operation.arguments;
  CO_TRY_ASSIGN(const Snapshot snapshot, co_await Save(entry, job, false));
  const SavedTemplate saved{.id = CheckpointIdOf(job->operation),
                            .org = sandbox.org,
                            .sandbox = sandbox.id,
                            .name = arguments.checkpoint,
                            .manifest = snapshot.ref.manifest,
                            .base = sandbox.base,
                            .template_reference = sandbox.spec.template_reference,
                            .template_digest = sandbox.template_digest,
                            .shape = sandbox.spec.shape,
                            .env = sandbox.spec.env,
                            .epoch = sandbox.epoch,
                            .disk_only = (arguments.boot_from_disk && snapshot.saved.flushed) ||
                                         sandbox.disk_only || sandbox.state == kStopped,
                            .created_at = Now(),
                            .machine = sandbox.machine};
  co_return co_await tags_->AddSaved(saved, [&](SavedTemplate named) {
    return Keep(entry, &snapshot, {.ends = job, .more = {.saved_template = std::move(named)}});
  });
}

Async<> Operations::Fork(EntryPtr entry, JobPtr job) {
  const Sandbox& parent = entry->sandbox;
  const OperationArguments& arguments = job->operation.arguments;
  CO_TRY(co_await TakeCapacity(entry, job, arguments.count));
  const bool clone = arguments.count == 1 && parent.spec.volumes.empty();
  CO_TRY_ASSIGN(const Snapshot snapshot, co_await Save(entry, job, false, clone));
  // A snapshot that cannot be loaded fails the fork, and not each child.
  Result<runtime::Preloaded> opened;
  if (parent.state != kStopped)
    opened = co_await runtime_->snapshots().Preload(snapshot.ref, arguments.count > 1);
  if (!opened && !opened.error().Is(reason::kNoMemory)) {
    checkpoints_->CollectSoon(parent.org);
    co_return opened.error();
  }
  Operation forked = job->operation;
  Step step;
  for (int64_t i = 0; i < arguments.count; ++i) {
    Sandbox& child = step.more.created.emplace_back(ChildOf(parent, arguments));
    child.manifest = snapshot.ref.manifest;
    child.saved_at = snapshot.time;
    if (parent.state == kStopped) child.disk_only = true;
    forked.children.push_back({child.id});
  }
  step.more.operations = {forked};
  // Once the children are stored, a delete of the parent must not cancel the fork.
  step.then = [&] {
    job->operation.children = forked.children;
    entry->reservation.reset();
  };
  CO_TRY(co_await Keep(entry, &snapshot, std::move(step)));
  job->shared_snapshot = opened.value_or(runtime::Preloaded());
  job->spare = snapshot.saved.spare;
  co_return Ok();
}

}  // namespace space::sandbox
