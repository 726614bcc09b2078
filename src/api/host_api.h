// The whole API of one machine or one worker, on top of that host's own services.
#pragma once

#include "api/monitoring/observer.h"
#include "api/orgs/org_remover.h"
#include "api/peers/neighbours.h"
#include "api/router/router.h"

namespace space::api {

class HostApi {
 public:
  struct Parts {
    db::Database* database = nullptr;
    store::KeyTable* keys = nullptr;
    host::VmHost* worker = nullptr;
    sandbox::Sandboxes* sandboxes = nullptr;
    egress::Secrets* secrets = nullptr;
    egress::Networks* networks = nullptr;
    egress::NetworkLogs* network_logs = nullptr;
    keys::DataKeys* data_keys = nullptr;
    image::Builds* builds = nullptr;
    snapshot::BlobStore* chunks = nullptr;
    // These three are null on one machine.
    cluster::SingletonJobs* singleton_jobs = nullptr;
    cluster::Peers* peers = nullptr;
    cluster::Calls* calls = nullptr;

    std::string signing_key;
    Fd guest_program;
    preview::Hosts preview_hosts;
    e2b::Site e2b;
    OperationsOptions operations;
  };

  HostApi(const Executor& executor, Parts parts);

  const Services& services() const { return services_; }
  Metrics& metrics() { return metrics_; }
  Probes& probes() { return probes_; }
  // Give this every request.
  Observer& observer() { return observer_; }

 private:
  sandbox::Sessions sessions_;
  sandbox::Ports ports_;
  guest_io::Archiver archiver_;
  preview::Hosts preview_hosts_;
  Signer signer_;
  store::TokenHolderTable token_holders_;
  Access access_;
  BodyBudget bodies_;
  Idempotency idempotency_;
  AuditLog audit_;
  OrgRemover org_remover_;
  std::optional<Neighbours> neighbours_;
  Services services_;
  Metrics metrics_;
  Probes probes_;
  Router router_;
  Observer observer_;
};

}  // namespace space::api
