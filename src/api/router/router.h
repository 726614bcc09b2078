// Serves every request of a host: classifies it, checks its API key against its route, and hands it
// to its dialect.
#pragma once

#include "api/dialect/call.h"
#include "api/e2b/names.h"
#include "api/monitoring/probes.h"
#include "api/router/classifier.h"
#include "http/server.h"

namespace space::api {

class Router final : public http::Handler {
 public:
  Router(const Executor& executor, const Services* services, const Probes* probes,
         const e2b::Site& site);

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override;

 private:
  const Services* services_;
  const Probes* probes_;
  Domains domains_;
  std::map<Dialect, std::shared_ptr<Front>> fronts_;
};

}  // namespace space::api
