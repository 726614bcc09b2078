// What a worker's dialects ask about the other workers, and of them.
#pragma once

#include "cluster/calls.h"
#include "cluster/peers.h"
#include "sandbox/sandboxes.h"
#include "store/worker_table.h"

namespace space::api {
class Access;
}

namespace space::api {

// What only a sandbox's owner knows.
struct RemoteStatus {
  std::string phase;  // Empty unless the sandbox is leaving its state.
  std::optional<Timestamp> expires_at;
};
using RemoteStatuses = std::map<SandboxId, RemoteStatus>;

class Neighbours {
 public:
  static constexpr Duration kRemoteStatusTimeout = 2s;

  // It also answers other workers' questions, which come through `calls`.
  Neighbours(db::Database* database, cluster::Peers* peers, cluster::Calls* calls,
             sandbox::Sandboxes* sandboxes, Access* access);

  // In the order of their ids.
  Async<std::vector<store::WorkerRow>> List();
  Async<store::WorkerRow> Find(std::string id);
  // Returns once the drain has begun.
  Async<> Drain(std::string id);
  // Has every worker do Access::End. One that does not hear in time learns it from the database.
  Task<> EndAccess(OrgId org, std::optional<KeyId> key);
  // For the sandboxes that other workers own, if their owners answer in time.
  Task<RemoteStatuses> RemoteStatusesOf(const std::vector<Sandbox>* sandboxes);

 private:
  Async<json::object> Describe(json::object arguments);
  Async<json::object> OnAccessEnded(json::object arguments);
  Task<> TellAccessEnded(cluster::Peer worker, json::object arguments, Deadline deadline);
  Task<> Ask(cluster::Peer owner, json::array ids, Deadline deadline, RemoteStatuses* remotes);

  db::Database* database_;
  cluster::Peers* peers_;
  sandbox::Sandboxes* sandboxes_;
  Access* access_;
  Semaphore asking_{64};
};

}  // namespace space::api
