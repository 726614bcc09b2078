#include "store/network_log_table.h"

namespace space::store {

Async<> NetworkLogTable::Append(OrgId org, SandboxId sandbox,
                                std::vector<policy::LogEntry> entries) {
  std::vector<db::Statement> statements;
  for (const auto& [id, time, made, tally] : entries) {
    statements.push_back(
        {"INSERT INTO network_log VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, "
         "$14, $15, $16, $17, $18) ON CONFLICT DO NOTHING",
         {sandbox.str(), id, org.str(), time, std::string(policy::kProtocols(made.protocol)),
          made.host, made.port, made.address, made.method, made.path, made.status,
          int64_t{made.allow}, made.rule, Join(made.secrets, " "), made.error,
          static_cast<int64_t>(tally.count), static_cast<int64_t>(tally.bytes_sent),
          static_cast<int64_t>(tally.bytes_received)}});
  }
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<std::vector<policy::LogEntry>> NetworkLogTable::List(OrgId org, SandboxId sandbox,
                                                           int64_t after, size_t limit) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "SELECT id, decided_at, protocol, host, port, address, method, path, status, "
                    "allowed, rule, "
                    "secrets, error, times, bytes_sent, bytes_received FROM network_log "
                    "WHERE sandbox_id = $1 AND id > $2 AND org_id = $3 AND decided_at >= $4 ORDER "
                    "BY id LIMIT $5",
                    {sandbox.str(), after, org.str(), Oldest(), static_cast<int64_t>(limit)}));
  std::vector<policy::LogEntry> entries;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    policy::LogEntry& entry = entries.emplace_back(policy::LogEntry{columns.Int(), columns.Int()});
    entry.decision = {policy::kProtocols.Parse(columns.Text()).value_or(policy::Protocol::kTcp),
                      columns.Text(),
                      static_cast<uint16_t>(columns.Int()),
                      columns.Text(),
                      columns.Text(),
                      columns.Text(),
                      static_cast<uint16_t>(columns.Int()),
                      columns.Int() != 0,
                      columns.Text()};
    const std::string secrets = columns.Text();
    for (const std::string_view name : Split(secrets, ' ')) {
      if (!name.empty()) entry.decision.secrets.emplace_back(name);
    }
    entry.decision.error = columns.Text();
    for (uint64_t* number :
         {&entry.tally.count, &entry.tally.bytes_sent, &entry.tally.bytes_received})
      *number = columns.Int();
  }
  co_return entries;
}

Async<std::vector<LogSummary>> NetworkLogTable::Summarise(OrgId org, std::string before,
                                                          size_t limit) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "SELECT sandbox_id, COUNT(*), MAX(decided_at) FROM network_log "
                    "WHERE org_id = $1 AND ($2 = '' OR sandbox_id < $2) AND decided_at >= $3 "
                    "GROUP BY sandbox_id ORDER BY sandbox_id DESC LIMIT $4",
                    {org.str(), before, Oldest(), static_cast<int64_t>(limit)}));
  std::vector<LogSummary> logs;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    logs.push_back({columns.As<SandboxId>(), columns.Int(), columns.Time()});
  }
  co_return logs;
}

Async<> NetworkLogTable::KeepNewest(SandboxId sandbox, size_t count) {
  CO_TRY(co_await database_->Run(
      "DELETE FROM network_log WHERE sandbox_id = $1 AND id <= "
      "(SELECT id FROM network_log WHERE sandbox_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)",
      {sandbox.str(), static_cast<int64_t>(count)}));
  co_return Ok();
}

Async<> NetworkLogTable::ForgetOld() {
  CO_TRY(co_await database_->Transact({{.sql = "DELETE FROM network_log WHERE decided_at < $1",
                                        .parameters = {Oldest()},
                                        .timeout = 5min}}));
  co_return Ok();
}

}  // namespace space::store
