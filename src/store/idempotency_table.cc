#include "store/idempotency_table.h"

#include "db/table.h"

namespace space::store {

Async<Claim> IdempotencyTable::Acquire(Claim claim, Timestamp now, Duration lifetime) {
  const std::string org = claim.org.str();
  return db::One<Claim>(database_->Transact(
      {{"DELETE FROM idempotency_keys WHERE org_id = $1 AND scope = $2 AND expires_at < $3",
        {org, claim.scope, ToMicros(now)}},
       {"INSERT INTO idempotency_keys (org_id, scope, fingerprint, request_id, reply, "
        "expires_at) VALUES ($1, $2, $3, $4, '', $5) ON CONFLICT (org_id, scope) DO UPDATE "
        "SET tries = idempotency_keys.tries + "
        "CASE WHEN idempotency_keys.fingerprint = excluded.fingerprint THEN 1 ELSE 0 END "
        "RETURNING org_id, scope, fingerprint, request_id, reply",
        {org, claim.scope, claim.fingerprint, claim.request.str(), ToMicros(now + lifetime)}}}));
}

Async<> IdempotencyTable::SaveReply(Claim claim) {
  return db::Done(database_->Run(
      "UPDATE idempotency_keys SET reply = $4 WHERE org_id = $1 AND scope = $2 AND request_id = $3",
      {claim.org.str(), claim.scope, claim.request.str(), claim.reply}));
}

Async<> IdempotencyTable::Release(Claim claim) {
  return db::Done(database_->Run(
      "DELETE FROM idempotency_keys WHERE org_id = $1 AND scope = $2 AND request_id = $3 "
      "AND tries = 1",
      {claim.org.str(), claim.scope, claim.request.str()}));
}

Async<> IdempotencyTable::ForgetExpired(Timestamp now) {
  return db::Done(database_->Transact({{.sql = "DELETE FROM idempotency_keys WHERE expires_at < $1",
                                        .parameters = {ToMicros(now)},
                                        .timeout = 5min}}));
}

}  // namespace space::store
