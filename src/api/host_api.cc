#include "api/host_api.h"

namespace space::api {

HostApi::HostApi(const Executor& executor, Parts parts)
    : sessions_(parts.database, parts.sandboxes),
      ports_(parts.database, parts.sandboxes),
      archiver_(std::move(parts.guest_program)),
      preview_hosts_(std::move(parts.preview_hosts)),
      signer_(std::move(parts.signing_key)),
      token_holders_(parts.database),
      access_(executor, parts.keys, parts.database),
      idempotency_(parts.database),
      audit_(executor, parts.database, parts.operations.audit_retention),
      org_remover_(parts.database, {.sandboxes = parts.sandboxes,
                                    .builds = parts.builds,
                                    .data_keys = parts.data_keys,
                                    .chunks = parts.chunks,
                                    .audit = &audit_,
                                    .singleton_jobs = parts.singleton_jobs}),
      services_{.keys = parts.keys,
                .worker = parts.worker,
                .sandboxes = parts.sandboxes,
                .sessions = &sessions_,
                .idempotency = &idempotency_,
                .signer = &signer_,
                .ports = &ports_,
                .preview_hosts = &preview_hosts_,
                .secrets = parts.secrets,
                .networks = parts.networks,
                .network_logs = parts.network_logs,
                .data_keys = parts.data_keys,
                .builds = parts.builds,
                .access = &access_,
                .audit = &audit_,
                .bodies = &bodies_,
                .token_holders = &token_holders_,
                .org_remover = &org_remover_,
                .archiver = &archiver_},
      probes_(&metrics_, parts.operations.metrics_token),
      router_(executor, &services_, &probes_, parts.e2b),
      observer_(&metrics_, &audit_, parts.operations, &router_) {
  if (parts.peers == nullptr) return;
  services_.neighbours =
      &neighbours_.emplace(parts.database, parts.peers, parts.calls, parts.sandboxes, &access_);
}

}  // namespace space::api
