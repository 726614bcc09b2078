// Idempotency keys. A key is bound to its first request before any work starts, so that a retry
// after a crash at any point is recognised.
#pragma once

#include "base/id.h"
#include "store/table_base.h"

namespace space::store {

struct Claim {
  OrgId org;
  std::string scope;        // A hash of the method, the route and the key.
  std::string fingerprint;  // A hash of the request.
  RequestId request;
  std::string reply;  // Empty until one is saved.
};

class IdempotencyTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Returns the claim that holds the scope: this one, or an earlier one that has not expired.
  Async<Claim> Acquire(Claim claim, Timestamp now, Duration lifetime);
  Async<> SaveReply(Claim claim);
  // Frees the key, unless a retry has arrived meanwhile: that may be running on another worker.
  Async<> Release(Claim claim);
  Async<> ForgetExpired(Timestamp now);
};

}  // namespace space::store
