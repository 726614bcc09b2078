#include "store/key_table.h"

#include "base/crypto.h"

namespace space::store {

Async<> KeyTable::SetKey(std::string org_name, std::string key_name, std::string key) {
  const int64_t now = ToMicros(Now());
  CO_TRY(co_await database_->Transact(
      {{"INSERT INTO orgs VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING",
        {OrgId::New().str(), org_name, now}},
       {"INSERT INTO api_keys SELECT id, $2, $3, $4 FROM orgs WHERE name = $1 "
        "ON CONFLICT (org_id, name) DO UPDATE SET sha256 = $3, created_at = $4 "
        "WHERE api_keys.sha256 <> $3",
        {org_name, key_name, ToHex(Sha256(key)), now}}}));
  co_return Ok();
}

Async<std::optional<OrgId>> KeyTable::FindOwner(std::string key) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT org_id FROM api_keys WHERE sha256 = $1",
                                        {ToHex(Sha256(key))}));
  if (rows.empty()) co_return std::nullopt;
  co_return Columns(rows.front()).As<OrgId>();
}

Async<std::string> KeyTable::NameOf(OrgId org) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT name FROM orgs WHERE id = $1", {org.str()}));
  co_return rows.empty() ? "" : Columns(rows.front()).Text();
}

Async<bool> KeyTable::HasOrg(std::string name) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT 1 FROM orgs WHERE name = $1", {name}));
  co_return !rows.empty();
}

}  // namespace space::store
