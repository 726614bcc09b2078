#include "store/audit_table.h"

#include "db/table.h"

namespace space::store {
namespace {

constexpr int64_t kForgottenAtOnce = 2000;

db::ColumnList AuditColumns(AuditEntry& entry) {
  return {{"org_id", &entry.org},      {"id", &entry.id},
          {"created_at", &entry.time}, {"request_id", &entry.request_id},
          {"key_name", &entry.key},    {"by_operator", &entry.by_operator},
          {"client", &entry.client},   {"route", &entry.route},
          {"subject", &entry.subject}, {"status", &entry.status}};
}
constexpr db::Table<AuditEntry> kAuditRows("audit_log", AuditColumns);

}  // namespace

Async<> AuditTable::Add(std::vector<AuditEntry> entries) {
  std::vector<db::Statement> statements;
  statements.reserve(entries.size());
  for (const AuditEntry& entry : entries)
    statements.push_back(kAuditRows.Insert(entry) + " ON CONFLICT DO NOTHING");
  return db::Done(database_->Transact(std::move(statements)));
}

Async<std::vector<AuditEntry>> AuditTable::List(OrgId org, AuditQuery query) {
  db::Statement select{kAuditRows.Select() + " WHERE org_id = $1", {org.str()}};
  if (!query.before.empty()) select.sql += " AND id < " + select.Bind(query.before);
  if (query.since) select.sql += " AND created_at >= " + select.Bind(ToMicros(*query.since));
  if (!query.key.empty()) select.sql += " AND key_name = " + select.Bind(query.key);
  if (!query.subject.empty()) {
    select.sql += " AND subject >= " + select.Bind(query.subject);
    select.sql +=
        " AND subject < " + select.Bind(query.subject + '!');  // '!' sorts just after ' '.
  }
  select.sql += " ORDER BY id DESC LIMIT " + select.Bind(static_cast<int64_t>(query.limit));
  return kAuditRows.Read(database_->Transact({std::move(select)}));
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
