#include "store/change_table.h"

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
  return db::Guard(std::string(kOvertaken), std::move(counting));
}

Async<int64_t> ChangeTable::Of(OrgId org) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT changes FROM org_changes WHERE org_id = $1 AND subject = $2",
                              {org.str(), subject_}));
  co_return rows.empty() ? 0 : db::Columns(rows.front()).Int();
}

Async<ChangeTable::Counts> ChangeTable::Recent(Duration span) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    StrCat("SELECT org_id, changes FROM org_changes WHERE subject = $1 AND "
                           "changed_at > (SELECT ",
                           db::kDatabaseNow, " - $2)"),
                    {subject_, int64_t{std::chrono::microseconds(span).count()}}));
  Counts counts;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    const auto org = columns.As<OrgId>();
    counts[org] = columns.Int();
  }
  co_return counts;
}

}  // namespace space::store
