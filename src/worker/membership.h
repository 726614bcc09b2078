// A worker's life in its cluster: what it says of itself, what it does without a lease, and how it
// stops.
#pragma once

#include "api/monitoring/probes.h"
#include "image/builds.h"
#include "worker/handover.h"
#include "worker/identity.h"

namespace space::worker {

// Gives the cluster its id and its peers, and renews the lease from then on, however long the rest
// of the start takes. The database must be migrated.
Async<std::unique_ptr<cluster::Lease>> JoinCluster(const cluster::Settings* settings,
                                                   Identity* identity);

class Membership {
 public:
  struct Parts {
    Identity* identity = nullptr;
    cluster::Lease* lease = nullptr;
    OtherWorkers* others = nullptr;
    db::Database* database = nullptr;
    jail::Jails* jails = nullptr;
    egress::Gateways* gateways = nullptr;
    host::VmHost* worker = nullptr;
    sandbox::Sandboxes* sandboxes = nullptr;
    image::Builds* builds = nullptr;
  };

  // Before the sandboxes are recovered. If its lease is ever revoked, it ends all VMs and
  // the process: nothing in its memory is true any more.
  Membership(const Executor& executor, cluster::Settings settings, Parts parts);

  // After they are. From now on it is given sandboxes.
  void Start(api::Metrics* metrics, api::Probes* probes);
  // While it still serves: drains, until another signal at the latest, or has the lease outlast a
  // restart. It always drains if the `host_stops` too.
  Task<> PrepareToStop(AsyncFd* signals, bool host_stops);
  // Once it no longer serves. Gives up the lease, if nothing is left that needs it.
  Task<> Stop();

  void NoteRequest(const SandboxId& id) { handover_.NoteRequest(id); }
  bool Serves(const SandboxId& id) const;
  bool HasRoom(uint64_t memory_mib) const { return handover_.HasRoom(memory_mib); }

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
