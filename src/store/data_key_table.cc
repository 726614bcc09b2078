#include "store/data_key_table.h"

namespace space::store {

Async<> DataKeyTable::Save(OrgId org, WrappedKey key) {
  CO_TRY(
      co_await database_->Run("INSERT INTO data_keys VALUES ($1, $2, $3) ON CONFLICT (org_id) "
                              "DO UPDATE SET wrapped = $2, updated_at = $3",
                              {org.str(), key.text, ToMicros(key.updated_at)}));
  co_return co_await database_->Persist();
}

Async<> DataKeyTable::Add(OrgId org, WrappedKey key) {
  CO_TRY(co_await database_->Run(
      "INSERT INTO data_keys (org_id, wrapped, updated_at) VALUES ($1, $2, $3) "
      "ON CONFLICT DO NOTHING",
      {org.str(), key.text, ToMicros(key.updated_at)}));
  co_return co_await database_->Persist();
}

Async<std::optional<WrappedKey>> DataKeyTable::Find(OrgId org) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "SELECT wrapped, updated_at FROM data_keys WHERE org_id = $1", {org.str()}));
  if (rows.empty()) co_return std::nullopt;
  db::Columns columns(rows.front());
  co_return WrappedKey{columns.Text(), columns.Time()};
}

Async<std::vector<OrgId>> DataKeyTable::Owners() {
  CO_TRY_ASSIGN(const db::Rows rows, co_await database_->Run("SELECT org_id FROM data_keys"));
  std::vector<OrgId> orgs;
  orgs.reserve(rows.size());
  for (const db::Row& row : rows) orgs.push_back(db::Columns(row).As<OrgId>());
  co_return orgs;
}

}  // namespace space::store
