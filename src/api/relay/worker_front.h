// The first handler of each request on a worker's port, where TLS admits only the cluster's
// members.
//
//   over TLS, with kRelayHeader   a client's, relayed: served, or 421 if it belongs elsewhere
//   over TLS, without it          a member's own: one of the Calls
//   in the clear                  only probes
#pragma once

#include <functional>

#include "api/monitoring/probes.h"
#include "api/relay/relay_header.h"
#include "cluster/calls.h"
#include "http/server.h"

namespace space::api::relay {

class WorkerFront final : public http::Handler {
 public:
  struct Parts {
    http::Handler* dialects = nullptr;
    const Probes* probes = nullptr;
    cluster::Calls* calls = nullptr;
    std::function<bool(const SandboxId&)> owns;
    std::function<bool(uint64_t memory_mib)> has_room;
    // If set, it is told once of each request's sandbox, before `owns` and any check of a key.
    std::function<void(const SandboxId&)> asked_for;
  };

  explicit WorkerFront(Parts parts) : parts_(std::move(parts)) {}

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    return parts_.dialects->Refuse(exchange, std::move(error));
  }

 private:
  Task<> ServeRelayed(http::Exchange* exchange, RelayRequestHeader note);

  Parts parts_;
};

}  // namespace space::api::relay
