// What a worker has, and one machine does not.
#pragma once

#include "cluster/calls.h"
#include "cluster/peers.h"
#include "cluster/shared_secrets.h"
#include "config/config.h"
#include "store/worker_table.h"

namespace space::worker {

struct Identity {
  cluster::SharedSecrets secrets;
  std::string address;  // Where the others reach it.
  cluster::Calls calls;
  // Set by JoinCluster.
  std::string id;
  std::unique_ptr<cluster::Peers> peers;
  std::function<store::WorkerReport()> describe;  // For the lease's row.
  std::optional<TaskGroup> renewal;
};

// Call before confinement. It starts no thread, because the launcher is yet to be forked.
Result<std::unique_ptr<Identity>> PrepareWorker(const config::Config& config, const Fd& listener);

}  // namespace space::worker
