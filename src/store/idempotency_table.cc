#include "store/idempotency_table.h"

namespace space::store {

Async<Claim> IdempotencyTable::Acquire(Claim claim, Timestamp now, Duration lifetime) {
  const std::string org = claim.org.str();
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Transact(
          {{"DELETE FROM idempotency_keys WHERE org_id = $1 AND scope = $2 AND expires_at < $3",
            {org, claim.scope, ToMicros(now)}},
           {"INSERT INTO idempotency_keys (org_id, scope, fingerprint, request_id, reply, "
            "expires_at) VALUES ($1, $2, $3, $4, '', $5) ON CONFLICT (org_id, scope) DO UPDATE "
            "SET tries = idempotency_keys.tries + "
            "CASE WHEN idempotency_keys.fingerprint = excluded.fingerprint THEN 1 ELSE 0 END "
            "RETURNING fingerprint, request_id, reply",
            {org, claim.scope, claim.fingerprint, claim.request.str(),
             ToMicros(now + lifetime)}}}));
  db::Columns columns(rows.front());
  claim.fingerprint = columns.Text();
  claim.request = columns.As<RequestId>();
  claim.reply = columns.Text();
  co_return claim;
}

Async<> IdempotencyTable::SaveReply(Claim claim) {
  CO_TRY(co_await database_->Run(
      "UPDATE idempotency_keys SET reply = $4 WHERE org_id = $1 AND scope = $2 AND request_id = $3",
      {claim.org.str(), claim.scope, claim.request.str(), claim.reply}));
  co_return Ok();
}

Async<> IdempotencyTable::Release(Claim claim) {
  CO_TRY(co_await database_->Run(
      "DELETE FROM idempotency_keys WHERE org_id = $1 AND scope = $2 AND request_id = $3 "
      "AND tries = 1",
      {claim.org.str(), claim.scope, claim.request.str()}));
  co_return Ok();
}

Async<> IdempotencyTable::ForgetExpired(Timestamp now) {
  CO_TRY(co_await database_->Transact({{.sql = "DELETE FROM idempotency_keys WHERE expires_at < $1",
                                        .parameters = {ToMicros(now)},
                                        .timeout = 5min}}));
  co_return Ok();
}

}  // namespace space::store
