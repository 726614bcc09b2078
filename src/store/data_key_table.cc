#include "store/data_key_table.h"

#include "db/table.h"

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
  return db::First<WrappedKey>(
      database_->Run("SELECT wrapped, updated_at FROM data_keys WHERE org_id = $1", {org.str()}));
}

Async<std::vector<OrgId>> DataKeyTable::Owners() {
  return db::All<OrgId>(database_->Run("SELECT org_id FROM data_keys"));
}

}  // namespace space::store
