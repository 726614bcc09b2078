// Decides, for every dialect, whether a request may go on, and for how long. All access comes from
// an API key, directly or through a token that it was given, and ends with that key: once it is
// revoked or expires, or its organisation is disabled, the requests that were admitted are cut.
#pragma once

#include <set>

#include "api/access/rate_limits.h"
#include "http/exchange.h"
#include "store/key_table.h"

namespace space::api {

class Access {
 public:
  // How often the keys of requests under way are checked, in one query. One machine needs that
  // too: a revocation that was stored but then failed, as in its flush, never calls End.
  static constexpr Duration kReviewPause = 400ms;

  Access(const Executor& executor, store::KeyTable* keys, db::Database* database)
      : keys_(keys),
        in_cluster_(database->IsShared()),
        counts_(database),
        rates_(in_cluster_ ? &counts_ : nullptr),
        tasks_(executor) {}

  // Takes the first of `keys` that exists, and checks its expiry, its organisation, the rate limit
  // and its role. It notes the caller in the exchange's Trace, and whether the request is audited.
  Async<Principal> Admit(http::Exchange* exchange, std::vector<std::string> keys, Role needed);
  // For a request with a token, from which the Signer has read `holder`.
  Async<> AdmitHolder(http::Exchange* exchange, KeyId holder);

  // Cuts requests now, and not at the next review. With no `key`, the organisation was disabled.
  // It needs no database, so it also works on a worker that has lost that.
  void End(const OrgId& org, const std::optional<KeyId>& key);
  // Lets a request outlive its key, so that one which revokes that key gets its reply.
  void Spare(http::Exchange* exchange);

 private:
  struct Watch {
    Principal principal;
    std::set<http::Exchange*> exchanges;
  };

  Result<> Enter(http::Exchange* exchange, const Principal& principal);
  void Cut(Watch* watch, const Error& why);
  Task<> KeepWatch();
  Task<> Review();

  store::KeyTable* keys_;
  bool in_cluster_;
  store::QuotaTable counts_;
  RateLimits rates_;
  std::map<KeyId, std::shared_ptr<Watch>> watches_;
  bool watching_ = false;
  bool reviewing_ = false;
  TaskGroup tasks_;
};

}  // namespace space::api
