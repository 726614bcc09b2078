// Runs one task per sandbox, which does its jobs in order. Between jobs the task handles what is
// due: a VM that ended, the end of a lifetime, an idle timeout, a rolling checkpoint. It ends when
// the sandbox has been deleted and released, or has moved to another worker.
#pragma once

#include "sandbox/operations.h"

namespace space::sandbox {

class Supervisor final : runtime::Records {
 public:
  Supervisor(const Executor& executor, Registry* registry, runtime::Runtime* runtime,
             Cluster* cluster, Operations* operations, Checkpoints* checkpoints, TemplateTags* tags)
      : registry_(registry),
        runtime_(runtime),
        cluster_(cluster),
        operations_(operations),
        checkpoints_(checkpoints),
        tags_(tags),
        tasks_(executor) {}

  // Takes over from the last server. `disks` belong to no sandbox here, but are kept for Salvage.
  Async<> Recover(std::set<VmId> disks);
  void Start(const EntryPtr& entry);
  // For a sandbox that is to be deleted: makes the job under way fail soon.
  void Interrupt(const EntryPtr& entry);
  Task<> SuspendAll();

  // ---- For a cluster ----

  // Supervises a sandbox that has arrived. Any disk that its record names was lost with its worker.
  Async<> Receive(Registry::Arrival arrival);
  void Finish(JobPtr fork) { tasks_.Spawn(AwaitChildren(std::move(fork))); }
  // Whether a sleeping sandbox could wake here now, with its memory and without queueing.
  bool CanWake(const Sandbox& sandbox) const;
  bool draining = false;  // Displaced sandboxes are not woken here.

 private:
  // Records that the sandbox's VM is gone. A `halt` is the reason why it must not boot again.
  Async<> NoteLoss(EntryPtr entry, Loss loss, runtime::Ending ending, std::string halt = "");
  Task<> HandleEnding(EntryPtr entry);
  Task<> SampleActivity(EntryPtr entry);
  Task<> SuspendBecause(EntryPtr entry, std::string reason, bool displaces = false);
  Task<> SuspendUnsafe(EntryPtr entry);
  Task<> Leave(EntryPtr entry);
  Task<std::optional<Sandbox>> AwaitCreation(OrgId org, SandboxId id);
  Task<> HandOver(EntryPtr entry);
  Task<> AcknowledgeDeleteIfHeld(EntryPtr entry);
  Task<runtime::TemplateNeeds> Needs() override;
  Async<runtime::SnapshotRef> LatestSnapshot(VmId vm) override;
  Async<> Adopt(EntryPtr entry);
  Task<> Drive(EntryPtr entry);
  Task<> EndRun(EntryPtr entry);
  Task<> DoJob(EntryPtr entry, JobPtr job);
  Task<> Release(EntryPtr entry);
  Task<> WatchVm(EntryPtr entry, VmId vm);
  Task<> AwaitChildren(JobPtr fork);

  Registry* registry_;
  runtime::Runtime* runtime_;
  Cluster* cluster_;
  Operations* operations_;
  Checkpoints* checkpoints_;
  TemplateTags* tags_;
  TaskGroup tasks_;
};

}  // namespace space::sandbox
