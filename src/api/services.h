// What every dialect of the API is built on.
#pragma once

#include "api/idempotency.h"
#include "api/preview/hosts.h"
#include "api/signer.h"
#include "egress/networks.h"
#include "guest_io/archiver.h"
#include "host/vm_host.h"
#include "image/builds.h"
#include "sandbox/ports.h"
#include "sandbox/sessions.h"
#include "store/token_holder_table.h"

namespace space::api {

class Access;
class AuditLog;
class BodyBudget;
class OrgRemover;
namespace relay {
class Neighbours;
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
  relay::Neighbours* neighbours = nullptr;  // Null on one machine.
  const guest_io::Archiver* archiver = nullptr;
};

}  // namespace space::api
