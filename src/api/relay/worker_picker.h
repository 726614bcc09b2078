// Picks the worker for a request: its subject's owner, placement's choice, or any worker.
#pragma once

#include "api/access/signer.h"
#include "api/e2b/signed_url.h"
#include "api/relay/subject.h"
#include "cluster/owner_lookup.h"
#include "cluster/roster.h"
#include "http/exchange.h"
#include "store/key_table.h"

namespace space::api::relay {

// What is known of one request, through all its tries.
struct Routing {
  Match match;
  Subject subject;
  OrgId org;  // Set only if the choice of worker depends on it, and the key is valid.
  SandboxId sandbox;
  std::string key_scope;  // Of a create's Idempotency-Key.
  std::optional<cluster::Need> need;
  std::vector<std::string> tried;  // By placement.
  size_t tries = 0;
};

struct Destination {
  cluster::Peer worker;
  // The conditions on which the worker may serve the request: see RelayRequestHeader.
  SandboxId sandbox;
  uint64_t room_mib = 0;
};

class WorkerPicker {
 public:
  // A create asks this many workers whether they have capacity, and then waits in the queue of one.
  static constexpr size_t kOffers = 3;

  WorkerPicker(db::Database* database, cluster::Roster* roster, Signer signer, Shape default_shape)
      : keys_(database),
        owners_(database),
        roster_(roster),
        signer_(std::move(signer)),
        token_holders_(database),
        url_signers_(&token_holders_, &signer_),
        default_shape_(default_shape) {}

  // These complete a Routing that has its subject. The body matters only to a create, and to MCP.
  Async<> ReadHead(Routing* routing, const http::Exchange* exchange);
  Async<> ReadBody(Routing* routing, const http::Exchange* exchange, std::string_view body);

  // Each call counts as another try. Returns nothing if no worker could serve it now.
  Async<std::optional<Destination>> Next(Routing* routing);
  // The worker that the database now names for the request's sandbox, if that exists.
  Async<std::optional<std::string>> OwnerNow(Routing* routing) { return OwnerOf(routing, true); }

 private:
  cluster::Need BuiltIn(std::string_view name) const;
  Async<OrgId> OrgOf(const http::Exchange* exchange, Dialect dialect);
  Async<SandboxId> FindSigner(const http::Head* request);
  Async<std::optional<std::string>> OwnerOf(Routing* routing, bool fresh);
  std::optional<Destination> Place(Routing* routing, const cluster::Need& need);

  store::KeyTable keys_;
  cluster::OwnerLookup owners_;
  cluster::Roster* roster_;
  Signer signer_;
  store::TokenHolderTable token_holders_;
  e2b::UrlSigners url_signers_;
  Shape default_shape_;
};

}  // namespace space::api::relay
