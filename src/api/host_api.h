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
    Services services;  // Only the host's own. This adds the API's.
    db::Database* database = nullptr;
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

  HostApi(const Executor& executor, Parts parts) : executor_(executor), parts_(std::move(parts)) {
    services_.sessions = &sessions_;
    services_.ports = &ports_;
    services_.archiver = &archiver_;
    services_.preview_hosts = &parts_.preview_hosts;
    services_.signer = &signer_;
    services_.token_holders = &token_holders_;
    services_.access = &access_;
    services_.bodies = &bodies_;
    services_.idempotency = &idempotency_;
    services_.audit = &audit_;
    services_.org_remover = &org_remover_;
    if (parts_.peers != nullptr) {
      services_.neighbours = &neighbours_.emplace(parts_.database, parts_.peers, parts_.calls,
                                                  services_.sandboxes, &access_);
    }
    router_.emplace(executor, &services_, &probes_, parts_.e2b);
    observer_.emplace(&metrics_, &audit_, parts_.operations, &*router_);
  }

  const Services& services() const { return services_; }
  Metrics& metrics() { return metrics_; }
  Probes& probes() { return probes_; }
  // The handler of every request.
  Observer& observer() { return *observer_; }

 private:
  Executor executor_;
  Parts parts_;
  Services services_ = parts_.services;
  sandbox::Sessions sessions_{parts_.database, services_.sandboxes};
  sandbox::Ports ports_{parts_.database, services_.sandboxes};
  guest_io::Archiver archiver_{std::move(parts_.guest_program)};
  Signer signer_{std::move(parts_.signing_key)};
  store::TokenHolderTable token_holders_{parts_.database};
  Access access_{executor_, services_.keys, parts_.database};
  BodyBudget bodies_;
  Idempotency idempotency_{parts_.database};
  AuditLog audit_{executor_, parts_.database, parts_.operations.audit_retention};
  OrgRemover org_remover_{parts_.database,
                          {.sandboxes = services_.sandboxes,
                           .builds = services_.builds,
                           .data_keys = services_.data_keys,
                           .chunks = parts_.chunks,
                           .audit = &audit_,
                           .singleton_jobs = parts_.singleton_jobs}};
  Metrics metrics_;
  Probes probes_{&metrics_, parts_.operations.metrics_token};
  std::optional<Neighbours> neighbours_;
  std::optional<Router> router_;
  std::optional<Observer> observer_;
};

}  // namespace space::api
