// Decides, for every dialect, whether a request with an API key may go on.
#pragma once

#include "api/rate_limits.h"
#include "http/exchange.h"
#include "store/key_table.h"

namespace space::api {

class Access {
 public:
  Access(store::KeyTable* keys, store::Database* database)
      : keys_(keys), counts_(database), rates_(database->IsShared() ? &counts_ : nullptr) {}

  // Takes the first of `keys` that exists, and checks its expiry, its organisation, the rate limit,
  // and its role against the route in the exchange's Trace. It fills in the rest of the Trace.
  Async<Principal> Admit(http::Exchange* exchange, std::vector<std::string> keys);
  // The same, for the key that is the request's bearer token.
  Async<Principal> AdmitBearer(http::Exchange* exchange);

 private:
  store::KeyTable* keys_;
  store::QuotaTable counts_;
  RateLimits rates_;
};

}  // namespace space::api
