// Decides which dialect and route a request is for, from its head alone. A host and a cluster's
// replica both use this, so they cannot read a request differently. It grants nothing.
#pragma once

#include "api/dialect/route.h"
#include "api/preview/hosts.h"
#include "http/exchange.h"

namespace space::api {

struct Domains {
  preview::Hosts previews;
  std::string e2b;
};

Match ClassifyRequest(const http::Head& request, const Domains& domains);

// The API keys that a request may mean, the likeliest first. Fails if it offers none.
Result<std::vector<std::string>> OfferedKeys(const http::Exchange& exchange, Dialect dialect);

}  // namespace space::api
