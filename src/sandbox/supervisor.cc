#include "sandbox/supervisor.h"

#include "base/log.h"

namespace space::sandbox {
namespace {

using enum SandboxState;

constexpr Duration kSettleAgain = 5s;
constexpr Duration kEndAgain = 1min;
constexpr Duration kShortestWakePause = 2s;
constexpr Duration kLongestWakePause = 5min;
constexpr Duration kTimeToFreeDisk = 2s;
constexpr Duration kRescueLinger = 30s;

// An idle deadline does not apply while the sandbox has users. The last user to leave wakes the
// supervisor, which would otherwise have to poll.
Deadline OnceUnused(Entry* entry, Deadline due) {
  if (entry->users == 0 || !Passed(due)) return due;
  entry->awaits_disuse = true;
  return kNever;
}

Deadline IdleActionAt(const Entry& entry) {
  const Sandbox& sandbox = entry.sandbox;
  const bool applies = sandbox.spec.idle_action == IdleAction::kDelete || HasLocalDisk(sandbox);
  return applies ? entry.UnusedAt() : kNever;
}

Deadline SampleAt(const Entry& entry) {
  const SandboxSpec& spec = entry.sandbox.spec;
  if (entry.sandbox.state != kRunning || spec.idle_action != IdleAction::kSuspend ||
      spec.lifetime.span > 0ms)
    return kNever;
  return std::max(entry.last_used, entry.activity.time) + ActivityInterval(spec.idle_timeout);
}

Deadline CheckpointAt(const Entry& entry) {
  const Sandbox& sandbox = entry.sandbox;
  const Duration interval = sandbox.spec.rolling.interval;
  const bool unsaved = sandbox.state != kPaused && HasLocalDisk(sandbox) && !entry.rescue;
  return unsaved && interval > 0ms ? entry.last_saved + interval : kNever;
}

// Such as "6h", where the API would have "21600s".
std::string ForPeople(Duration span) {
  if (span % 1h == 0ms) return StrCat(span / 1h, 'h');
  return span % 1min == 0ms ? StrCat(span / 1min, 'm') : FormatDuration(span);
}

Deadline EndAt(const Sandbox& sandbox) {
  const std::optional<Timestamp> end = EndOf(sandbox);
  return end ? After(ceil<Duration>(*end - Now())) : kNever;
}

bool HasEnded(const Sandbox& sandbox) {
  const std::optional<Timestamp> end = EndOf(sandbox);
  return end && *end <= Now();
}

}  // namespace

Task<> Supervisor::SampleActivity(EntryPtr entry) {
  const Result<runtime::Usage> usage = co_await runtime_->ReadUsage(entry->sandbox.vm);
  const uint64_t bytes = co_await runtime_->network().BytesForwarded(entry->sandbox.id);
  const Activity sample{After(0ms), usage ? usage->cpu_micros : 0, bytes};
  // Work that was done for a user has been counted as use already.
  const Activity before = std::exchange(entry->activity, sample);
  if (before.time > entry->last_used && WasBusy(before, sample)) entry->last_busy = sample.time;
}

Task<> Supervisor::SuspendBecause(EntryPtr entry, std::string reason, bool displaces) {
  const JobPtr job = Registry::Enqueue(entry.get(), OperationKind::kSuspend);
  job->reason = std::move(reason);
  job->displaces = displaces;
  co_await DoJob(entry, job);
}

// The guest must not run on even if the suspend fails. In that case it keeps only its disk.
Task<> Supervisor::SuspendUnsafe(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  LogWarning("suspending ", sandbox.id.str(), ", whose guest may be able to take over its VMM");
  co_await SuspendBecause(entry, "its VMM has a known flaw");
  if (!HasVm(sandbox.state) || entry->gone) co_return;
  if (runtime_->CheckDiskSpace()) co_await runtime_->FlushFiles(sandbox.vm);
  co_await operations_->Stop(sandbox.id, sandbox.vm, "has stopped");
  std::ignore = co_await NoteLoss(
      entry, Loss::kVmmCrashed, {.how = "its VMM has a known flaw, and it could not be suspended"});
}

Task<> Supervisor::SuspendAll() {
  draining = true;
  std::set<SandboxId> tried;
  // A fork that was under way may add more.
  for (std::vector<JobPtr> jobs;; jobs.clear()) {
    for (const auto& [id, entry] : registry_->entries()) {
      const Sandbox& sandbox = entry->sandbox;
      // A sleeping sandbox with jobs may be about to wake, so it is suspended too.
      if (!HasLocalDisk(sandbox) && sandbox.state != kCreating && entry->jobs.empty()) continue;
      if (sandbox.spec.hidden || sandbox.state == kDeleting || !tried.insert(id).second) continue;
      const JobPtr& job =
          jobs.emplace_back(Registry::Enqueue(entry.get(), OperationKind::kSuspend));
      job->reason = "the host was shutting down";
      job->displaces = true;
    }
    if (jobs.empty()) co_return;
    for (const JobPtr& job : jobs) {
      // A guest that is held can neither be saved, nor finish what it is doing.
      while (!job->outcome && runtime_->CheckDiskSpace()) co_await job->ended.Wait(After(1s));
    }
    LogIfFailed(runtime_->CheckDiskSpace(), "suspending all sandboxes");
  }
}

void Supervisor::Start(const EntryPtr& entry) {
  const bool has_creation =
      !entry->jobs.empty() && entry->jobs.front()->kind() == OperationKind::kCreate;
  // A fork's children have no operation of their own.
  if (entry->sandbox.state == kCreating && !has_creation)
    Registry::Enqueue(entry.get(), OperationKind::kCreate, true);
  if (entry->sandbox.displaced && entry->sandbox.state == kSuspended && !draining)
    Registry::Enqueue(entry.get(), OperationKind::kWake, true);
  if (entry->sandbox.state == kDeleting) Interrupt(entry);
  tasks_.Spawn(Drive(entry));
}

void Supervisor::Interrupt(const EntryPtr& entry) {
  const Sandbox& sandbox = entry->sandbox;
  runtime_->CancelStart(sandbox.id);
  if (!HasWritableVolume(sandbox))
    return tasks_.Spawn(runtime_->Destroy(sandbox.vm, "was deleted"));
  runtime_->Condemn(sandbox.vm);
  tasks_.Spawn(AcknowledgeDeleteIfHeld(entry));
}

// On a full disk the guest cannot flush its volumes until the user has deleted more. So the delete
// operation ends early, and the sandbox stays `deleting` until there is space.
Task<> Supervisor::AcknowledgeDeleteIfHeld(EntryPtr entry) {
  while (co_await Sleep(kTimeToFreeDisk), entry->sandbox.state == kDeleting) {
    if (!runtime_->IsHeld(entry->sandbox.vm)) continue;
    for (const JobPtr& job : std::deque(entry->jobs)) {
      if (job->kind() != OperationKind::kDelete) continue;
      co_await registry_->End(job, Ok(), kDeleting);
      std::erase(entry->jobs, job);
    }
    co_return;
  }
}

Task<> Supervisor::Drive(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  VmId watched;
  Deadline settle_at;
  Deadline suspend_again_at;
  Deadline end_again_at;
  Duration wake_pause = kShortestWakePause;
  Deadline wake_again_at = After(wake_pause);
  while (sandbox.state != kDeleting && !entry->gone) {
    if ((HasVm(sandbox.state) || entry->rescue) && std::exchange(watched, sandbox.vm) != sandbox.vm)
      tasks_.Spawn(WatchVm(entry, sandbox.vm));
    const Deadline unsettled_at =
        entry->unsettled && sandbox.state == kRunning ? settle_at : kNever;
    const Deadline idle_at =
        OnceUnused(entry.get(), std::max(IdleActionAt(*entry), suspend_again_at));
    const Deadline rescue_ends_at =
        entry->rescue ? OnceUnused(entry.get(), entry->last_used + kRescueLinger) : kNever;
    const Deadline end_at = std::max(EndAt(sandbox), end_again_at);
    const Deadline unsafe_at =
        HasVm(sandbox.state) && runtime_->MustNotRun(sandbox.machine) ? Deadline() : kNever;
    const Deadline wake_at =
        sandbox.displaced && sandbox.state == kSuspended && !draining ? wake_again_at : kNever;
    if (entry->ended) {
      co_await HandleEnding(entry);
    } else if (Passed(unsettled_at)) {
      co_await operations_->Settle(entry);
      settle_at = After(kSettleAgain);
    } else if (!entry->jobs.empty()) {
      co_await DoJob(entry, entry->jobs.front());
    } else if (entry->moving) {
      co_await Leave(entry);
    } else if (Passed(unsafe_at)) {
      co_await SuspendUnsafe(entry);
    } else if (Passed(wake_at)) {
      // The last wake failed here, and another worker may have what it lacked.
      if (cluster_ != nullptr) co_await HandOver(entry);
      if (entry->gone || !entry->jobs.empty()) continue;
      co_await DoJob(entry, Registry::Enqueue(entry.get(), OperationKind::kWake));
      wake_pause = std::min(2 * wake_pause, kLongestWakePause);
      wake_again_at = After(wake_pause);
    } else if (Passed(end_at)) {
      co_await EndRun(entry);
      if (HasEnded(sandbox) && entry->jobs.empty()) end_again_at = After(kEndAgain);
    } else if (Passed(SampleAt(*entry))) {
      co_await SampleActivity(entry);
    } else if (Passed(rescue_ends_at)) {
      co_await operations_->EndRescue(entry);
    } else if (Passed(idle_at)) {
      if (sandbox.spec.idle_action == IdleAction::kDelete) {
        std::ignore = co_await registry_->CommitWithRetry(entry, {Event::kDeleteRequested});
        continue;
      }
      co_await SuspendBecause(entry, StrCat("nobody used it for its idle timeout of ",
                                            ForPeople(sandbox.spec.idle_timeout)));
      if (HasLocalDisk(sandbox))
        suspend_again_at = After(std::clamp<Duration>(sandbox.spec.idle_timeout, 5s, 10min));
    } else if (Passed(CheckpointAt(*entry)) && sandbox.state == kStopped) {
      co_await SuspendBecause(entry, "", true);
      entry->last_saved = After(0ms);
    } else if (Passed(CheckpointAt(*entry))) {
      Registry::Enqueue(entry.get(), OperationKind::kCheckpoint);
    } else {
      co_await entry->changed.Wait(
          std::min({unsettled_at, unsafe_at, wake_at, end_at, idle_at, rescue_ends_at,
                    SampleAt(*entry), CheckpointAt(*entry)}));
    }
  }
  if (!entry->gone) co_await Release(entry);
  if (entry->gone) co_await operations_->Retire(entry, sandbox.vm, "has moved to another worker");
}

Task<> Supervisor::EndRun(EntryPtr entry) {
  const EndAction action = entry->sandbox.spec.lifetime.action;
  if (action != EndAction::kDelete) {
    co_await entry->changing.AwaitEarlier();  // A longer lifetime may be being stored.
    if (!HasEnded(entry->sandbox) || !entry->jobs.empty()) co_return;
    const JobPtr job = Registry::Enqueue(entry.get(), OperationKind::kSuspend);
    job->operation.arguments.boot_from_disk = action == EndAction::kShutDown;
    job->reason = "its lifetime ended";
    co_return co_await DoJob(entry, job);
  }
  const auto still_due = [&](const Sandbox&) {
    return HasEnded(entry->sandbox) ? Ok() : runtime::NotRunning("has been given more time");
  };
  std::ignore = co_await registry_->CommitWithRetry(
      entry, {.event = Event::kDeleteRequested, .check = still_due});
}

Task<> Supervisor::DoJob(EntryPtr entry, JobPtr job) {
  const Result<> outcome = co_await operations_->Perform(entry, job);
  entry->reservation.reset();
  job->reservation.reset();
  if (job->kind() == OperationKind::kCheckpoint) entry->last_saved = After(0ms);
  // No client is waiting for a job that the server began, so record its failure on the sandbox.
  if (!outcome && job->is_own() && job->kind() != OperationKind::kCreate) {
    const auto note = [&](Sandbox& next) {
      next.failure = StrCat("it could not ", kActions(job->kind()), ": ", outcome.error().message);
      LogWarning(next.id.str(), ": ", next.failure);
    };
    std::ignore = co_await registry_->Commit(entry, {.edit = note, .check = CheckNotFailed});
  }
  entry->phase = {};
  if (job->operation.children.empty()) {
    co_await registry_->End(job, outcome, entry->sandbox.state);
  } else {
    for (const Child& child : job->operation.children) {
      if (const auto found = registry_->Find(job->operation.org, child.id)) Start(*found);
    }
    tasks_.Spawn(AwaitChildren(job));
  }
  std::erase(entry->jobs, job);
  entry->changed.NotifyAll();
  // A power cut must not lose the record of a disk, so flush now and not within 100 ms. There is no
  // need to wait: the guest's own first flush starts later, on the same file system.
  tasks_.Spawn(registry_->Persist());
}

Task<> Supervisor::Release(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  co_await operations_->RetireLast(entry);
  const Semaphore::Permit lock = co_await entry->borrowing.Acquire(kNever);
  LogIfFailed(co_await registry_->CommitWithRetry(entry, {Event::kReleased}), "releasing ",
              sandbox.id.str());
  tasks_.Spawn(registry_->Persist());
  if (!sandbox.manifest.empty()) checkpoints_->CollectSoon(sandbox.org);
  if (sandbox.image) co_await tags_->Release(sandbox.image);
}

Task<> Supervisor::WatchVm(EntryPtr entry, VmId vm) {
  // A held builder would only wait for its timeout, and its own disk may be what filled the host's.
  if (entry->sandbox.spec.hidden) runtime_->SetExpendable(vm);
  runtime::Ending ending = co_await runtime_->WaitForEnd(vm);
  if (entry->sandbox.vm != vm) co_return;
  entry->ended.emplace(std::move(vm), std::move(ending));
  entry->changed.NotifyAll();
}

// Returns nothing if the sandbox has been deleted.
Task<std::optional<Sandbox>> Supervisor::AwaitCreation(OrgId org, SandboxId id) {
  const EntryPtr entry = registry_->Find(org, id).value_or(nullptr);
  while (entry && !entry->jobs.empty() && entry->jobs.front()->kind() == OperationKind::kCreate)
    co_await entry->changed.Wait(kNever);
  if (entry && !entry->gone && !entry->moving) co_return entry->sandbox;
  // After a takeover, a child may be on another worker than its parent.
  for (;; co_await Sleep(1s)) {
    const Result<std::optional<Sandbox>> row = co_await registry_->Read(org, id);
    if (row && (!*row || (*row)->state != kCreating)) co_return *row;
  }
}

Task<> Supervisor::AwaitChildren(JobPtr fork) {
  size_t unstarted = 0;
  for (Child& child : fork->operation.children) {
    const std::optional<Sandbox> created = co_await AwaitCreation(fork->operation.org, child.id);
    const SandboxState state = created ? created->state : kDeleted;
    child.state = state == kFailed                          ? kFailed
                  : state == kDeleting || state == kDeleted ? kDeleted
                                                            : kRunning;
    if (child.state == kFailed) child.error = created->failure;
    if (child.state != kRunning) ++unstarted;
  }
  fork->shared_snapshot.reset();
  fork->spare.reset();
  const Result<> outcome =
      unstarted == 0
          ? Ok()
          : MakeError(ErrorKind::kInternal, unstarted, " of ", fork->operation.children.size(),
                      " children did not start; see result.results");
  co_await registry_->End(fork, outcome, kRunning);
}

}  // namespace space::sandbox
