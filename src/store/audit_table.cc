#include "store/audit_table.h"

namespace space::store {
namespace {

constexpr std::string_view kAuditColumns =
    "org_id, id, created_at, request_id, key_name, by_operator, client, route, subject, status";
constexpr int64_t kForgottenAtOnce = 2000;

}  // namespace

Async<> AuditTable::Add(std::vector<AuditEntry> entries) {
  const std::string sql =
      StrCat("INSERT INTO audit_log (", kAuditColumns,
             ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING");
  std::vector<db::Statement> statements;
  statements.reserve(entries.size());
  for (const AuditEntry& each : entries) {
    statements.push_back(
        {sql,
         {each.org.str(), each.id, ToMicros(each.time), each.request_id, each.key,
          int64_t{each.by_operator}, each.client, each.route, each.subject, each.status}});
  }
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<std::vector<AuditEntry>> AuditTable::List(OrgId org, AuditQuery query) {
  db::Statement select{StrCat("SELECT ", kAuditColumns, " FROM audit_log")};
  const auto add = [&select](std::string_view sql, db::SqlValue value) {
    select.parameters.push_back(std::move(value));
    select.sql += StrCat(sql, '$', select.parameters.size());
  };
  add(" WHERE org_id = ", org.str());
  if (!query.before.empty()) add(" AND id < ", query.before);
  if (query.since) add(" AND created_at >= ", ToMicros(*query.since));
  if (!query.key.empty()) add(" AND key_name = ", query.key);
  if (!query.subject.empty()) {
    add(" AND subject >= ", query.subject);
    add(" AND subject < ", query.subject + '!');  // What comes after a space.
  }
  add(" ORDER BY id DESC LIMIT ", static_cast<int64_t>(query.limit));
  CO_TRY_ASSIGN(const db::Rows rows, co_await database_->Transact({std::move(select)}));
  std::vector<AuditEntry> entries;
  entries.reserve(rows.size());
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    entries.push_back({columns.As<OrgId>(), columns.Text(), columns.Time(), columns.Text(),
                       columns.Text(), columns.Int() != 0, columns.Text(), columns.Text(),
                       columns.Text(), columns.Int()});
  }
  co_return entries;
}

Async<> AuditTable::Forget(Timestamp before) {
  for (;;) {
    CO_TRY_ASSIGN(
        const db::Rows gone,
        co_await database_->Run("DELETE FROM audit_log WHERE (org_id, id) IN (SELECT org_id, id "
                                "FROM audit_log WHERE created_at < $1 LIMIT $2) RETURNING 1",
                                {ToMicros(before), kForgottenAtOnce}));
    if (std::ssize(gone) < kForgottenAtOnce) co_return Ok();
  }
}

}  // namespace space::store
