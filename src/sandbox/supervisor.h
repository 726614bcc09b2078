// One task for each sandbox, which does its jobs in order, and in between what has fallen due: the
// end of its VM or of a lifetime, an idle timeout, a rolling checkpoint. At a delete it releases
// the sandbox, and ends. In a cluster it also ends when the sandbox has gone to another worker.
#pragma once

#include "sandbox/operations.h"

namespace space::sandbox {

class Supervisor {
 public:
  Supervisor(const Executor& executor, Registry* registry, host::VmHost* worker,
             egress::Networks* networks, Operations* operations, Checkpoints* checkpoints,
             TemplateTags* tags)
      : registry_(registry),
        worker_(worker),
        networks_(networks),
        operations_(operations),
        checkpoints_(checkpoints),
        tags_(tags),
        tasks_(executor) {}

  // Takes over from the last server. Once, first. The `disks` are no sandbox's here, and stay.
  Async<> Recover(std::set<VmId> disks);
  void Start(const EntryPtr& entry);
  // For a sandbox that is to be deleted: has the job under way fail soon.
  void Interrupt(const Entry& entry);
  // For a host that is going down. The next server wakes those that were running.
  Task<> SuspendAll();
  bool closing() const { return closing_; }

  // ---- For a cluster ----

  // Starts a sandbox that has arrived. If its record has a disk, that was on a worker which is
  // lost.
  Async<> Receive(Registry::Arrival arrival);
  void Finish(JobPtr fork) { tasks_.Spawn(AwaitChildren(std::move(fork))); }
  // Called for a `moving` sandbox once it has neither a VM nor a job. It may leave it here.
  std::function<Task<>(EntryPtr)> hand_over;
  bool draining = false;  // What is displaced is not woken here.

 private:
  // For a sandbox whose VM is gone. With `halt`, it stays stopped for that reason.
  Async<> NoteLoss(EntryPtr entry, Loss loss, vmm::Ending ending, std::string halt = "");
  Task<> HandleEnding(EntryPtr entry);
  Task<> SampleActivity(EntryPtr entry);
  Task<> SuspendBecause(EntryPtr entry, std::string reason, bool displaces = false);
  Task<> SuspendUnsafe(EntryPtr entry);
  Task<> Leave(EntryPtr entry);
  Task<std::optional<Sandbox>> AwaitCreation(OrgId org, SandboxId id);
  Task<host::TemplateCache::Needs> Needs();
  Async<> Adopt(EntryPtr entry);
  Task<> Drive(EntryPtr entry);
  Task<> EndRun(EntryPtr entry);
  Task<> DoJob(EntryPtr entry, JobPtr job);
  Task<> Release(EntryPtr entry);
  Task<> WatchVm(EntryPtr entry, VmId vm);
  Task<> AwaitChildren(JobPtr fork);

  Registry* registry_;
  host::VmHost* worker_;
  egress::Networks* networks_;
  Operations* operations_;
  Checkpoints* checkpoints_;
  TemplateTags* tags_;
  bool closing_ = false;
  TaskGroup tasks_;
};

}  // namespace space::sandbox
