// Limits each organisation's requests in each minute of the clock.
//
// One machine counts in memory, exactly. Workers add their counts up in the database, once a second
// or after a twentieth of the limit, so each may let that much more through. While the database
// fails, each counts for itself.
#pragma once

#include "store/quota_table.h"

namespace space::api {

class RateLimits {
 public:
  // `shared` is null on one machine.
  explicit RateLimits(store::QuotaTable* shared) : shared_(shared) {}

  // Fails with kExhausted, and the seconds to wait as "retry_after". A refusal is not counted.
  Async<> Admit(OrgId org, int64_t per_minute, Timestamp now);

 private:
  struct Count {
    int64_t minute = 0;
    int64_t total = 0;     // As far as this process knows.
    int64_t unshared = 0;  // Of those, the ones that the database has not been told.
    Timestamp share_at;
    bool sharing = false;
    bool failed = false;
  };

  Task<> Share(OrgId org, Count* count, Timestamp now);

  store::QuotaTable* shared_;
  std::map<OrgId, Count> counts_;  // Of organisations that have had a limit.
};

// For the Retry-After header. Nothing unless the error is a rate limit's.
inline std::optional<std::string> RetryAfter(const Error& error) {
  return error.Detail("retry_after");
}

}  // namespace space::api
