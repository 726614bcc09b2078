#include "store/change_table.h"

#include "db/table.h"

namespace space::store {

db::Statement ChangeTable::Counting(const OrgId& org, std::string_view subject) {
  return {StrCat("INSERT INTO org_changes (org_id, subject, changes, changed_at) "
                 "VALUES ($1, $2, 1, ",
                 db::kDatabaseNow,
                 ") ON CONFLICT (org_id, subject) DO UPDATE SET "
                 "changes = org_changes.changes + 1, changed_at = excluded.changed_at"),
          {org.str(), std::string(subject)}};
}

db::Statement ChangeTable::CountingFrom(int64_t seen, const OrgId& org, std::string_view subject) {
  db::Statement counting = Counting(org, subject);
  counting.sql += " WHERE org_changes.changes = $3 RETURNING 1";
  counting.parameters.emplace_back(seen);
  return db::Guard(kOvertaken, std::move(counting));
}

Async<int64_t> ChangeTable::Of(OrgId org) {
  return db::One<int64_t>(
      database_->Run("SELECT changes FROM org_changes WHERE org_id = $1 AND subject = $2",
                     {org.str(), subject_}),
      0);
}

Async<ChangeTable::Counts> ChangeTable::Recent(Duration span) {
  using Count = std::pair<OrgId, int64_t>;
  CO_TRY_ASSIGN(const std::vector<Count> counts,
                co_await db::All<Count>(database_->Run(
                    StrCat("SELECT org_id, changes FROM org_changes WHERE subject = $1 AND "
                           "changed_at > (SELECT ",
                           db::kDatabaseNow, " - $2)"),
                    {subject_, ToMicros(span)})));
  co_return Counts(counts.begin(), counts.end());
}

}  // namespace space::store
