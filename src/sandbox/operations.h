// Carries out each kind of job on a sandbox.
//
// Each job takes effect in one stored step. A failure or crash before that step leaves the sandbox
// as it was, so the job can start over. After it, the next server needs only the stored state.
#pragma once

#include "base/machine_name.h"
#include "keys/data_keys.h"
#include "sandbox/templates/tags.h"
#include "sandbox/volumes/volumes.h"

namespace space::sandbox {

class Operations {
 public:
  Operations(Registry* registry, runtime::Runtime* runtime, keys::DataKeys* keys,
             Checkpoints* checkpoints, TemplateTags* tags, Volumes* volumes)
      : registry_(registry),
        runtime_(runtime),
        keys_(keys),
        checkpoints_(checkpoints),
        tags_(tags),
        volumes_(volumes) {}

  // Call once at a time per sandbox. A fork returns once its children exist, before they start.
  Async<> Perform(EntryPtr entry, JobPtr job);
  // Resumes a VM that should be running, and mounts its volumes. See Entry::unsettled.
  Task<> Settle(EntryPtr entry);
  // Ends a VM and its network, and keeps its disk. See Runtime::Stop.
  Task<runtime::Ending> Stop(SandboxId sandbox, VmId vm, std::string why);
  // Removes the disk too, unless the sandbox was taken from this worker: see Salvage.
  Task<> Retire(EntryPtr entry, VmId vm, std::string why);
  // Retires the VM of a sandbox that is being deleted, after flushing its volumes.
  Task<> RetireLast(EntryPtr entry);
  Task<> EndRescue(EntryPtr entry);
  // The sandbox's latest snapshot.
  Async<runtime::SnapshotRef> Unlock(const Sandbox& sandbox) {
    return keys_->Unlock(sandbox.org, sandbox.manifest);
  }
  // Reserves capacity for VMs (see Admission). It also fails if the host's disk is nearly full.
  Async<Reservation> Reserve(Shape shape, size_t count, bool queues = true);
  // Its own variables, and its placeholders.
  Async<Environment> EnvironmentOf(const Sandbox* sandbox);

 private:
  Async<> TakeCapacity(EntryPtr entry, JobPtr job, size_t count);
  Async<> Create(EntryPtr entry, JobPtr job);
  Async<> StartFromTemplate(EntryPtr entry, JobPtr job);
  Async<> Pause(EntryPtr entry, JobPtr job);
  Async<> Suspend(EntryPtr entry, JobPtr job);
  Async<> SuspendStopped(EntryPtr entry, JobPtr job);
  Async<> Wake(EntryPtr entry, JobPtr job);
  Async<> Restart(EntryPtr entry, JobPtr job);
  Async<> Rescue(EntryPtr entry, JobPtr job);
  Async<> Rollback(EntryPtr entry, JobPtr job);
  Async<> TakeCheckpoint(EntryPtr entry, JobPtr job);
  Async<> SaveAsTemplate(EntryPtr entry, JobPtr job);
  Async<> Fork(EntryPtr entry, JobPtr job);

  struct Snapshot {
    runtime::SnapshotRef ref;
    Timestamp time;
    runtime::Saved saved;  // Empty unless Save has just made the snapshot.
  };
  Async<Snapshot> Open(OrgId org, std::string manifest, Timestamp time);
  Async<Snapshot> OpenLatest(const Sandbox* sandbox);
  // Takes a snapshot of the sandbox as it is now. See runtime::Saving for the flags.
  Async<Snapshot> Save(EntryPtr entry, JobPtr job, bool last, bool clone = false);
  // Stores `step`, with `snapshot` as the sandbox's latest.
  Async<> Keep(EntryPtr entry, const Snapshot* snapshot, Step step);
  Async<> Restore(EntryPtr entry, JobPtr job, Snapshot from, Event event);
  Result<> CheckPolicy(const Sandbox& sandbox) const;
  // Attaches the sandbox's volumes, and decrypts its environment.
  Async<runtime::Launch> PrepareLaunch(const Sandbox* sandbox);
  // Boots a stopped sandbox's own disk. Otherwise, and for a rollback, it boots the snapshot's.
  Async<VmId> Boot(EntryPtr entry, JobPtr job, runtime::SnapshotRef from, runtime::Launch launch);
  Async<> AcceptLoss(EntryPtr entry, uint64_t bytes);
  Task<std::optional<std::set<std::string>>> ListCommands(const Sandbox* sandbox);
  void NoteVm(const VmId& vm, Sandbox* sandbox) const;

  Registry* registry_;
  runtime::Runtime* runtime_;
  keys::DataKeys* keys_;
  Checkpoints* checkpoints_;
  TemplateTags* tags_;
  Volumes* volumes_;
};

}  // namespace space::sandbox
