// An API replica: relays each request to the worker that WorkerPicker names, and its response back.
// It checks no key or token, and keeps nothing that another replica would miss.
//
// A request goes to a second worker only if the first did nothing, or if doing it twice is as good
// as once: a GET, a HEAD, or a create with an Idempotency-Key. Otherwise the client gets a 503.
#pragma once

#include "api/monitoring/probes.h"
#include "api/relay/worker_picker.h"
#include "api/request/body_budget.h"
#include "api/router/classifier.h"
#include "http/relay.h"
#include "http/server.h"

namespace space::api::relay {

class Replica final : public http::Handler {
 public:
  struct Parts {
    WorkerPicker* picker = nullptr;
    cluster::Roster* roster = nullptr;
    cluster::Peers* peers = nullptr;
    const Probes* probes = nullptr;
    Domains domains;
    Duration timeout = 30s;  // For a worker that will take the request.
  };

  explicit Replica(Parts parts) : parts_(std::move(parts)) {}

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override;

 private:
  struct Trip {
    http::Exchange* exchange = nullptr;
    Routing routing;
    std::string credentials;          // A hash, or empty.
    std::optional<std::string> body;  // Unless it is streamed.
    Semaphore::Permit memory;
    std::string obstacle = "no worker is ready for it";
  };

  Async<> Serve(Trip* trip);
  Async<> ReadBody(Trip* trip);
  // These return false if the request should be tried again.
  Async<bool> Try(Trip* trip, Destination to);
  Async<bool> Converse(Trip* trip, Destination to, http::Relay* relay);

  Parts parts_;
  BodyBudget bodies_;
  // Credentials that a worker has accepted. Their connections are not evicted while they wait.
  cluster::Recent<bool> accepted_{64 * 1024};
};

}  // namespace space::api::relay
