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

  // Once the sandboxes are recovered.
  void Start();
  // Looks for sandboxes that it has been given.
  void Look();
  // From now on it takes none, and gives all away but the hidden ones, which end by themselves.
  void Drain();
  bool draining() const { return supervisor_->draining; }

  // One that is suspended, and could not wake here, looks for a better worker. The request may be
  // anyone's, so that happens at most once in a few seconds, and moves only a record.
  void NoteRequest(const SandboxId& id);
  // Whether a request for it is to be served here, now.
  bool Serves(const SandboxId& id) const;
  // For one more VM, with no wait.
  bool HasRoom(uint64_t memory_mib) const;

  struct Counters {
    uint64_t arrived = 0;
    uint64_t revoked = 0;  // Other workers' leases.
  };
  const Counters& counters() const { return counters_; }

 private:
  Task<> SendAway(bool with_vm);
  Task<> AwaitMove(sandbox::EntryPtr entry, Semaphore::Permit turn);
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
  Counters counters_;
  Deadline look_at_;
  Condition called_;
  TaskGroup tasks_;
};

}  // namespace space::worker
