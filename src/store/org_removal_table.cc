#include "store/org_removal_table.h"

#include "db/table.h"

namespace space::store {
namespace {

// Every table with an org_id, except org_changes and those whose rows go with their sandbox.
constexpr std::string_view kTablesOfOrgs =
    "api_keys audit_log build_logs builds chunk_epochs chunk_holds data_keys idempotency_keys "
    "network_log operations quotas request_counts saved_templates secrets";

}  // namespace

Async<> OrgRemovalTable::Mark(OrgId org) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "UPDATE orgs SET deleted_at = CASE WHEN deleted_at = 0 THEN $2 ELSE deleted_at "
                    "END WHERE id = $1 AND disabled <> 0 RETURNING 1",
                    {org.str(), ToMicros(Now())}));
  if (!rows.empty()) co_return co_await database_->Persist();
  co_return MakeError(ErrorKind::kConflict,
                      "only a disabled organisation can be deleted; disable it first, with "
                      "`space org update NAME --disable`");
}

Async<std::vector<MarkedOrg>> OrgRemovalTable::List(bool emptied) {
  const std::string sql = StrCat("SELECT id, deleted_at FROM orgs WHERE deleted_at <> 0 AND name ",
                                 emptied ? "" : "NOT ", "LIKE '.%'");
  return db::All<MarkedOrg>(database_->Run(sql));
}

Async<std::vector<BuildId>> OrgRemovalTable::UnfinishedBuilds(OrgId org) {
  return db::All<BuildId>(database_->Run(
      "SELECT id FROM builds WHERE org_id = $1 AND completed_at IS NULL", {org.str()}));
}

Async<bool> OrgRemovalTable::HasWork(OrgId org) {
  return db::Any(
      database_->Run("SELECT 1 WHERE EXISTS (SELECT 1 FROM sandboxes WHERE org_id = $1) OR "
                     "EXISTS (SELECT 1 FROM builds WHERE org_id = $1 AND completed_at IS NULL)",
                     {org.str()}));
}

Async<bool> OrgRemovalTable::HasVolumes(OrgId org) {
  return db::Any(database_->Run("SELECT 1 FROM volumes WHERE org_id = $1 LIMIT 1", {org.str()}));
}

Async<> OrgRemovalTable::Empty(OrgId org) {
  std::vector<db::Statement> statements = {
      db::Guard(Reason("not_marked"),
                {"UPDATE orgs SET name = '.' || id WHERE id = $1 AND deleted_at <> 0 RETURNING 1",
                 {org.str()}})};
  for (const std::string_view table : Split(kTablesOfOrgs, ' ')) {
    statements.push_back({.sql = StrCat("DELETE FROM ", table, " WHERE org_id = $1"),
                          .parameters = {org.str()},
                          .timeout = 5min});
  }
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return co_await database_->Persist();
}

Async<> OrgRemovalTable::Drop(OrgId org) {
  return db::Done(database_->Transact({{"DELETE FROM org_changes WHERE org_id = $1", {org.str()}},
                                       {.sql = "DELETE FROM orgs WHERE id = $1 AND deleted_at <> 0",
                                        .parameters = {org.str()},
                                        .timeout = 5min}}));
}

Async<std::optional<OrgId>> OrgRemovalTable::Owner(std::string_view table, std::string id) {
  const std::string sql = StrCat("SELECT o.id FROM orgs o JOIN ", table,
                                 " t ON t.org_id = o.id WHERE t.id = $1 AND o.disabled <> 0");
  return db::First<OrgId>(database_->Run(sql, {id}));
}

}  // namespace space::store
