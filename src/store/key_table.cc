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
  known_.clear();
  co_return Ok();
}

Async<std::optional<OrgId>> KeyTable::FindOwner(std::string key) {
  constexpr size_t kMaxKnown = 4096;
  const std::string hash = Sha256(key);
  if (const auto found = known_.find(hash); found != known_.end() && !Passed(found->second.until))
    co_return found->second.owner;
  const Deadline until = After(memory_);
  CO_TRY_ASSIGN(
      const Rows rows,
      co_await database_->Run("SELECT org_id FROM api_keys WHERE sha256 = $1", {ToHex(hash)}));
  if (rows.empty()) co_return std::nullopt;
  const OrgId owner = Columns(rows.front()).As<OrgId>();
  if (known_.size() >= kMaxKnown) known_.clear();
  known_[hash] = {owner, until};
  co_return owner;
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
