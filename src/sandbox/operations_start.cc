// The part of Operations that gives a sandbox a VM: from a template, from a snapshot's memory, or
// by booting a disk.
#include "base/log.h"
#include "sandbox/operations.h"

namespace space::sandbox {

using enum SandboxState;

// The sandbox's policy may name a profile that the config no longer has.
Result<> Operations::CheckPolicy(const Sandbox& sandbox) const {
  const Result<> policy = runtime_->network().CheckProfiles(sandbox.spec.network);
  if (policy) return Ok();
  return policy.error().In("change its network policy first").As(ErrorKind::kConflict);
}

Async<Environment> Operations::EnvironmentOf(const Sandbox* sandbox) {
  CO_TRY_ASSIGN(Environment env, co_await keys_->OpenEnvironment(sandbox->org, sandbox->spec.env));
  for (const policy::Placeholder& each : sandbox->spec.network.placeholders)
    env[each.env] = each.text;
  // This variable is not stored with the others, because a fork has an id of its own.
  if (env.contains("E2B_SANDBOX")) std::erase(env["E2B_SANDBOX_ID"] = sandbox->id.uuid(), '-');
  co_return env;
}

Async<runtime::Launch> Operations::PrepareLaunch(const Sandbox* sandbox) {
  runtime::Launch launch{.sandbox = sandbox->id};
  CO_TRY_ASSIGN(launch.env, co_await EnvironmentOf(sandbox));
  CO_TRY_ASSIGN(launch.drives, co_await volumes_->Attach(sandbox));
  launch.before_running = std::bind_front(&Volumes::BeginWriting, volumes_, sandbox);
  co_return launch;
}

// The notice is flushed before the data is given up, so that no crash can hide the loss.
Async<> Operations::AcceptLoss(EntryPtr entry, uint64_t bytes) {
  const auto note = [&](Sandbox& next) { NoteDiscarded(bytes, &next); };
  CO_TRY(co_await registry_->CommitWithRetry(entry, {.edit = note}));
  co_await registry_->Persist();
  LogWarning("discarding ", bytes, " damaged bytes of the disk of ", entry->sandbox.id.str());
  co_return Ok();
}

Async<VmId> Operations::Boot(EntryPtr entry, JobPtr job, runtime::SnapshotRef from,
                             runtime::Launch launch) {
  const Sandbox& sandbox = entry->sandbox;
  const bool own_disk = sandbox.state == kStopped && job->kind() != OperationKind::kRollback;
  std::optional<std::string> console;
  runtime::Booting booting{sandbox.base,    sandbox.spec.shape, own_disk ? sandbox.vm : VmId(),
                           std::move(from), job->rescues,       &console};
  if (job->operation.arguments.discard_damaged)
    booting.accept_loss = std::bind_front(&Operations::AcceptLoss, this, entry);
  const Result<VmId> vm = co_await runtime_->Boot(std::move(booting), std::move(launch));
  if (vm || !own_disk || !console) co_return vm;
  if (job->rescues) {
    co_return vm.error().In(
        StrCat("its disk cannot be mounted",
               sandbox.vm.empty()
                   ? ""
                   : StrCat(" (the operator has it as state/vms/", sandbox.vm.str(), "/disk)")));
  }
  const auto halt = [&](Sandbox& next) {
    Halt(&next);
    next.state_reason = "the guest did not boot";
    next.console = console.value_or("");
  };
  CO_TRY(co_await registry_->CommitWithRetry(entry, {.edit = halt}));
  co_return vm;
}

// Commands stay frozen until the new VM is stored as the sandbox's, so none ever runs twice.
Async<> Operations::Restore(EntryPtr entry, JobPtr job, Snapshot from, Event event) {
  const Sandbox& sandbox = entry->sandbox;
  const bool rolls_back = job->kind() == OperationKind::kRollback;
  const bool asked = job->operation.arguments.boot_from_disk ||
                     (!rolls_back && (sandbox.disk_only || sandbox.state == kStopped));
  CO_TRY(CheckPolicy(sandbox));
  bool boots = asked;
  if (!asked) {
    CO_TRY_ASSIGN(const bool volumes_match, co_await volumes_->CanRestore(&sandbox, from.ref));
    boots = !volumes_match;
  }
  const bool surprised = boots && !asked && job->kind() == OperationKind::kWake;
  CO_TRY_ASSIGN(const runtime::Launch launch, co_await PrepareLaunch(&sandbox));
  Result<VmId> started = VmId();
  if (!boots) started = co_await runtime_->Restore(from.ref, launch);
  boots = boots || (!started && started.error().Is(reason::kNoMemory));
  if (boots) started = co_await Boot(entry, job, from.ref, launch);
  CO_TRY_ASSIGN(const VmId vm, started);

  // A sandbox has one network, and a volume has one writer. So in a rollback the new VM gets its
  // network and volumes only after the old VM has ended.
  const auto connect = [&] {
    return runtime_->network().Connect(sandbox.org, sandbox.id, vm, sandbox.spec.network);
  };
  const VmId old = sandbox.vm;
  const bool replaces = HasVm(sandbox.state);
  Result<> stored = Ok();
  if (entry->gone || sandbox.state == kDeleting) {
    // The sandbox's old VM may still be running, whatever its state now says.
    stored = entry->gone ? Moved() : NotRunning(sandbox);
  } else if (replaces) {
    co_await volumes_->Flush(&sandbox, false);
  } else {
    stored = co_await volumes_->Mount(&sandbox, vm);
    if (stored) stored = co_await connect();
  }
  const auto edit = [&](Sandbox& next) {
    NoteVm(vm, &next);
    if (surprised) {
      NoteLostProcesses(Loss::kVolumesChanged,
                        "its volumes were no longer as its saved memory knew them", &next);
    }
    if (rolls_back || (boots && event != Event::kStarted)) ++next.epoch;
  };
  if (stored) {
    const auto release = [&] { entry->reservation.reset(); };
    stored =
        co_await Keep(entry, &from, {.event = event, .edit = edit, .ends = job, .then = release});
  }
  co_await Retire(entry, stored ? old : vm, "was rolled back");
  CO_TRY(stored);
  entry->last_used = entry->last_saved = After(0ms);
  if (replaces) {
    const Result<> mounted = co_await volumes_->Mount(&sandbox, vm);
    LogIfFailed(mounted, "mounting the volumes of ", sandbox.id.str());
    if (!mounted) co_await Stop(sandbox.id, vm, "could not mount its volumes");
    CO_TRY(mounted);
    // The operation has succeeded by now, and the gateway is tried again until it works.
    if (const Result<> connected = co_await connect(); !connected) {
      LogWarning(sandbox.id.str(), ": ", connected.error().message);
      const auto note = [&](Sandbox& next) { next.failure = connected.error().message; };
      std::ignore = co_await registry_->Commit(entry, {.edit = note});
    }
  }
  co_await Settle(entry);
  co_return Ok();
}

Async<> Operations::StartFromTemplate(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  CO_TRY_ASSIGN(runtime::Launch launch, co_await PrepareLaunch(&sandbox));
  CO_TRY_ASSIGN(const runtime::Started started,
                co_await runtime_->Start(sandbox.spec.template_reference, sandbox.image,
                                         sandbox.spec.shape, std::move(launch)));
  Result<> outcome = Ok();
  if (!sandbox.spec.volumes.empty()) outcome = co_await volumes_->Mount(&sandbox, started.vm);
  if (outcome)
    outcome = co_await runtime_->network().Connect(sandbox.org, sandbox.id, started.vm,
                                                   sandbox.spec.network);
  const auto edit = [&](Sandbox& next) {
    NoteVm(started.vm, &next);
    next.base = started.base;
  };
  if (outcome)
    outcome = co_await registry_->CommitWithRetry(
        entry, {.event = Event::kStarted, .edit = edit, .ends = job});
  if (!outcome) co_await Retire(entry, started.vm, "was deleted");
  entry->last_used = entry->last_saved = After(0ms);
  co_return outcome;
}

Async<> Operations::Create(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  Result<> started;
  if (sandbox.manifest.empty()) {
    started = co_await StartFromTemplate(entry, job);
  } else {
    Result<Snapshot> from = co_await OpenLatest(&sandbox);
    started = from ? co_await Restore(entry, job, std::move(*from), Event::kStarted) : from.error();
  }
  if (started) co_return started;
  const auto edit = [&](Sandbox& next) {
    LogWarning(next.id.str(), " failed: ", next.failure = started.error().message);
  };
  CO_TRY(co_await registry_->CommitWithRetry(
      entry, {.event = Event::kFailed, .edit = edit, .ends = job, .outcome = started}));
  co_return started;
}

Async<> Operations::Wake(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state == kSuspended || sandbox.state == kStopped) {
    entry->phase = "restoring";
    if (sandbox.halted) entry->endings = {};
    CO_TRY(co_await TakeCapacity(entry, job, 1));
    CO_TRY_ASSIGN(Snapshot from, co_await OpenLatest(&sandbox));
    co_return co_await Restore(entry, job, std::move(from), Event::kRestored);
  }
  entry->last_used = After(0ms);
  if (sandbox.state != kPaused) co_return Ok();
  entry->phase = "resuming";
  CO_TRY(co_await keys_->Check(sandbox.org));
  const auto edit = [](Sandbox& next) { next.failure.clear(); };
  CO_TRY(co_await registry_->CommitWithRetry(
      entry, {.event = Event::kResumed, .edit = edit, .ends = job}));
  co_await Settle(entry);
  co_return Ok();
}

// A restart has two stored steps. The first stops the sandbox, and a retry carries on from there.
Async<> Operations::Restart(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  entry->endings = {};
  if (sandbox.state == kStopped) co_return co_await Wake(entry, job);
  entry->phase = "restoring";
  // Check first what could keep the sandbox from booting, so that a refusal costs no processes.
  CO_TRY(co_await keys_->Check(sandbox.org));
  CO_TRY(CheckPolicy(sandbox));
  if (!job->reservation) {
    CO_TRY_ASSIGN(job->reservation, HasVm(sandbox.state) ? Result<Reservation>(entry->capacity)
                                                         : co_await Reserve(sandbox.spec.shape, 1));
  }
  if (!HasVm(sandbox.state) && !sandbox.displaced)
    CO_TRY(co_await registry_->quotas().AdmitWake(sandbox.org, sandbox.id));
  const bool flushed = !HasVm(sandbox.state) || co_await runtime_->FlushFiles(sandbox.vm);
  const auto edit = [&](Sandbox& next) {
    if (flushed) return;
    AddNotice(
        "The guest did not answer before its restart, so writes that it had not flushed were "
        "lost.",
        &next);
  };
  CO_TRY(co_await registry_->CommitWithRetry(entry, {Event::kStopped, edit}));
  if (!sandbox.vm.empty()) co_await Stop(sandbox.id, sandbox.vm, "was restarted");
  co_return co_await Wake(entry, job);
}

// The rescue VM uses the sandbox's own disk, so the user can fix a file that breaks the boot.
Async<> Operations::Rescue(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state != kStopped || entry->rescue) co_return Ok();
  CO_TRY(co_await TakeCapacity(entry, job, 1));
  CO_TRY_ASSIGN(const Snapshot from, co_await OpenLatest(&sandbox));
  CO_TRY_ASSIGN(const runtime::Launch launch, co_await PrepareLaunch(&sandbox));
  CO_TRY_ASSIGN(const VmId vm, co_await Boot(entry, job, from.ref, launch));
  LogIfFailed(co_await volumes_->Mount(&sandbox, vm), "mounting the volumes of ", sandbox.id.str());
  const VmId old = sandbox.vm;
  const auto edit = [&](Sandbox& next) { next.vm = vm; };
  const Result<> stored = co_await Keep(entry, &from, {.edit = edit});
  co_await Retire(entry, stored ? old : vm, "was deleted");
  CO_TRY(stored);
  entry->rescue = std::move(entry->reservation);
  entry->last_used = After(0ms);
  co_return co_await runtime_->Resume(vm);
}

Task<> Operations::EndRescue(EntryPtr entry) {
  if (!entry->rescue) co_return;
  // The VM takes no new request, but counts as using its volumes until it has ended.
  entry->reservation = std::exchange(entry->rescue, {});
  co_await runtime_->FlushFiles(entry->sandbox.vm);
  co_await Stop(entry->sandbox.id, entry->sandbox.vm, "is stopped");
  entry->reservation.reset();
}

Async<> Operations::Rollback(EntryPtr entry, JobPtr job) {
  const Sandbox& sandbox = entry->sandbox;
  const OperationArguments& arguments = job->operation.arguments;
  entry->phase = "restoring";
  const Semaphore::Permit borrowed = co_await entry->borrowing.Acquire(kNever);
  CO_TRY_ASSIGN(const Checkpoint checkpoint,
                co_await checkpoints_->GetIn(sandbox.org, sandbox.id, arguments.checkpoint));
  CO_TRY_ASSIGN(Snapshot from,
                co_await Open(sandbox.org, checkpoint.manifest, checkpoint.created_at));
  // A restore may load the disk late, and find damage only when the present state is gone.
  CO_TRY(co_await runtime_->snapshots().Verify(from.ref));
  if (!arguments.stay_suspended) {
    if (!HasVm(sandbox.state)) CO_TRY(co_await TakeCapacity(entry, job, 1));
    co_return co_await Restore(entry, job, std::move(from), Event::kRestored);
  }
  co_await volumes_->Flush(&sandbox, false);
  const VmId old = sandbox.vm;
  const auto edit = [](Sandbox& next) {
    next.vm = {};
    ++next.epoch;
    next.live_commands.reset();
  };
  CO_TRY(co_await Keep(entry, &from, {.event = Event::kSuspended, .edit = edit, .ends = job}));
  co_await Retire(entry, old, "was rolled back");
  co_return Ok();
}

}  // namespace space::sandbox
