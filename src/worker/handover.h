// How sandboxes come to a worker of a cluster, and leave it.
//
// A sandbox changes hands in one write of its row: by its owner, once it has no VM, or by anyone,
// once its owner's lease has been revoked. The new owner is then called, and also looks by itself.
#pragma once

#include "cluster/lease.h"
#include "cluster/singleton_jobs.h"
#include "sandbox/sandboxes.h"
#include "worker/other_workers.h"

namespace space::worker {

class Handover {
 public:
  Handover(const Executor& executor, db::Database* database, sandbox::Sandboxes* sandboxes,
           const cluster::Lease* lease, OtherWorkers* others);

  // Call once the sandboxes are recovered.
  void Start();
  // Looks for sandboxes that have been assigned to this worker.
  void Look();
  // Stops taking sandboxes, and gives all away except the hidden ones, which end by themselves.
  void Drain();
  bool draining() const { return supervisor_->draining; }

  // Lets a sleeping sandbox that cannot wake here look for a better worker. The request may be
  // unauthenticated, so this happens at most once in a few seconds, and moves only a record.
  void NoteRequest(const SandboxId& id);
  // Whether a request for the sandbox should be served here, now.
  bool Serves(const SandboxId& id) const;
  // Whether one more VM could start without queueing.
  bool HasCapacity(uint64_t memory_mib) const;

  uint64_t arrivals() const { return arrivals_; }
  uint64_t revocations() const { return revocations_; }  // Of other workers' leases.

 private:
  Task<> SendAway(bool with_vm);
  Task<> AwaitMove(sandbox::EntryPtr entry, Semaphore::Permit slot);
  Task<> KeepReceiving();
  Async<> ReceiveAll();
  Task<> KeepTakingOver();
  Async<> TakeOver();
  Async<> TidyUp();

  sandbox::Registry* registry_;
  sandbox::Supervisor* supervisor_;
  const cluster::Lease* lease_;
  OtherWorkers* others_;
  store::WorkerTable workers_;
  store::SandboxTable rows_;
  cluster::SingletonJobs singleton_jobs_;
  uint64_t arrivals_ = 0;
  uint64_t revocations_ = 0;
  Deadline look_at_;
  Condition called_;
  TaskGroup tasks_;
};

}  // namespace space::worker
