// A worker's membership of its cluster: what it reports, what it does without a lease, and how it
// stops.
#pragma once

#include "api/monitoring/probes.h"
#include "worker/handover.h"
#include "worker/parts.h"

namespace space::worker {

// Fills in the identity's id and peers, and renews the lease from then on, however long the rest of
// the start takes. The database must be migrated.
Async<std::unique_ptr<cluster::Lease>> JoinCluster(const cluster::Settings* settings,
                                                   Identity* identity);

class Membership {
 public:
  // Construct it before the sandboxes are recovered. If the lease is ever revoked, it ends all VMs
  // and the process, because nothing in memory is true any more.
  Membership(const Executor& executor, cluster::Settings settings, Parts parts);

  // Call after the sandboxes are recovered. From then on, the worker is given sandboxes.
  void Start(api::Metrics* metrics, api::Probes* probes);
  // Call while still serving. Either drains, until done or signalled again, or lengthens the lease
  // to outlast a restart. It always drains if the `host_stops` too.
  Task<> PrepareToStop(AsyncFd* signals, bool host_stops);
  // Call once no longer serving. Gives up the lease, if the worker owns nothing.
  Task<> Stop();

  void NoteRequest(const SandboxId& id) { handover_.NoteRequest(id); }
  bool Serves(const SandboxId& id) const;
  bool HasCapacity(uint64_t memory_mib) const { return handover_.HasCapacity(memory_mib); }

 private:
  size_t Owned() const;
  store::WorkerReport Describe() const;
  Task<> Enforce();
  Task<> NoteSignal(AsyncFd* signals);

  cluster::Settings settings_;
  Parts parts_;
  Handover handover_;
  bool started_ = false;
  bool restarting_ = false;
  bool hurried_ = false;
  bool stopped_ = false;
  TaskGroup tasks_;
};

}  // namespace space::worker
