// What every dialect of the API is built on.
#pragma once

#include "api/access/access.h"
#include "api/access/signer.h"
#include "api/request/body_budget.h"
#include "api/request/idempotency.h"
#include "egress/networks.h"
#include "guest_io/archiver.h"
#include "host/vm_host.h"
#include "image/builds.h"
#include "sandbox/access/ports.h"
#include "sandbox/access/sessions.h"
#include "store/token_holder_table.h"

namespace space::api {

class AuditLog;
class Neighbours;
class OrgRemover;
namespace preview {
class Hosts;
}

struct Services {
  // The host's own.
  store::KeyTable* keys = nullptr;
  host::VmHost* worker = nullptr;
  sandbox::Sandboxes* sandboxes = nullptr;
  egress::Secrets* secrets = nullptr;
  egress::Networks* networks = nullptr;
  egress::NetworkLogs* network_logs = nullptr;
  keys::DataKeys* data_keys = nullptr;
  image::Builds* builds = nullptr;
  // The API's, which HostApi adds.
  sandbox::Sessions* sessions = nullptr;
  sandbox::Ports* ports = nullptr;
  const guest_io::Archiver* archiver = nullptr;
  const preview::Hosts* preview_hosts = nullptr;
  const Signer* signer = nullptr;
  store::TokenHolderTable* token_holders = nullptr;
  Access* access = nullptr;
  BodyBudget* bodies = nullptr;
  Idempotency* idempotency = nullptr;
  AuditLog* audit = nullptr;
  OrgRemover* org_remover = nullptr;
  Neighbours* neighbours = nullptr;  // Null on one machine.
};

}  // namespace space::api
