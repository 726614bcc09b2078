// Makes a retried request take effect once.
#pragma once

#include "base/json.h"
#include "store/idempotency_table.h"

namespace space::api {

// The same for requests that mean the same: the order of members, and null ones, do not matter.
std::string Fingerprint(std::string_view path, const json::object& body);

class Idempotency {
 public:
  // One try. Other tries with its key wait until it is destroyed.
  struct Attempt {
    store::Claim claim;
    bool first = false;
    Semaphore::Permit lock;
  };

  explicit Idempotency(db::Database* database)
      : table_(database), in_cluster_(database->IsShared()) {}

  // The key's name in the table. `route` is the method, a space and the pattern.
  static std::string ScopeOf(const OrgId& org, std::string_view route, std::string_view key);

  // Fails with kKeyReused if the key came with another fingerprint before.
  Async<Attempt> Begin(OrgId org, std::string route, std::string key, std::string fingerprint);
  // For work that cannot be recognised by its RequestId: later tries find the reply in their claim.
  Async<> SaveReply(const Attempt* attempt, std::string reply);
  // Whether a request that failed with `error` may still have taken effect.
  bool MayHaveActed(const Error& error) const;
  // Frees the key, if `error` means that nothing was done.
  Task<> Failed(const Attempt* attempt, Error error);
  Async<> ForgetExpired() { return table_.ForgetExpired(Now()); }

 private:
  store::IdempotencyTable table_;
  bool in_cluster_;
  Semaphores queues_;
};

}  // namespace space::api
