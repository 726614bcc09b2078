// What every dialect of the API is built on. HostApi fills it in.
#pragma once

#include "api/access/access.h"
#include "api/access/signer.h"
#include "api/request/body_budget.h"
#include "api/request/idempotency.h"
#include "guest_io/archiver.h"
#include "image/builds.h"
#include "sandbox/ports.h"
#include "sandbox/sessions.h"
#include "store/token_holder_table.h"

namespace space::api {

class AuditLog;
class Neighbours;
class OrgRemover;
namespace preview {
class Hosts;
}

struct Services {
  store::KeyTable* keys = nullptr;
  host::VmHost* worker = nullptr;
  sandbox::Sandboxes* sandboxes = nullptr;
  sandbox::Sessions* sessions = nullptr;
  Idempotency* idempotency = nullptr;
  const Signer* signer = nullptr;
  sandbox::Ports* ports = nullptr;
  const preview::Hosts* preview_hosts = nullptr;
  egress::Secrets* secrets = nullptr;
  egress::Networks* networks = nullptr;
  egress::NetworkLogs* network_logs = nullptr;
  keys::DataKeys* data_keys = nullptr;
  image::Builds* builds = nullptr;
  Access* access = nullptr;
  AuditLog* audit = nullptr;
  BodyBudget* bodies = nullptr;
  store::TokenHolderTable* token_holders = nullptr;
  OrgRemover* org_remover = nullptr;
  Neighbours* neighbours = nullptr;  // Null on one machine.
  const guest_io::Archiver* archiver = nullptr;
};

}  // namespace space::api
