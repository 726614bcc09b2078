#include "store/network_log_table.h"

#include "db/table.h"

namespace space::store {
namespace {

db::ColumnList LogColumns(policy::LogEntry& entry) {
  policy::Decision& decision = entry.decision;
  return {{"id", &entry.id},
          {"decided_at", &entry.time_micros},
          {"protocol", db::Enum<policy::kProtocols, policy::Protocol::kTcp>(&decision.protocol)},
          {"host", &decision.host},
          {"port", &decision.port},
          {"address", &decision.address},
          {"method", &decision.method},
          {"path", &decision.path},
          {"status", &decision.status},
          {"allowed", &decision.allow},
          {"rule", &decision.rule},
          {"secrets", &decision.secrets},
          {"error", &decision.error},
          {"note", &decision.note},
          {"times", &entry.tally.count},
          {"bytes_sent", &entry.tally.bytes_sent},
          {"bytes_received", &entry.tally.bytes_received}};
}
constexpr db::Table<policy::LogEntry> kLogRows("network_log", LogColumns);

}  // namespace

Async<> NetworkLogTable::Append(OrgId org, SandboxId sandbox,
                                std::vector<policy::LogEntry> entries) {
  std::vector<db::Statement> statements;
  for (const policy::LogEntry& entry : entries) {
    statements.push_back(kLogRows.Insert(entry, {{"sandbox_id", &sandbox}, {"org_id", &org}}) +
                         " ON CONFLICT DO NOTHING");
  }
  return db::Done(database_->Transact(std::move(statements)));
}

Async<std::vector<policy::LogEntry>> NetworkLogTable::List(OrgId org, SandboxId sandbox,
                                                           int64_t after, size_t limit) {
  return kLogRows.Where(
      database_,
      "sandbox_id = $1 AND id > $2 AND org_id = $3 AND decided_at >= $4 ORDER BY id LIMIT $5",
      {sandbox.str(), after, org.str(), Oldest(), static_cast<int64_t>(limit)});
}

Async<std::vector<LogSummary>> NetworkLogTable::Summarise(OrgId org, std::string before,
                                                          size_t limit) {
  return db::All<LogSummary>(
      database_->Run("SELECT sandbox_id, COUNT(*), MAX(decided_at) FROM network_log "
                     "WHERE org_id = $1 AND ($2 = '' OR sandbox_id < $2) AND decided_at >= $3 "
                     "GROUP BY sandbox_id ORDER BY sandbox_id DESC LIMIT $4",
                     {org.str(), before, Oldest(), static_cast<int64_t>(limit)}));
}

Async<> NetworkLogTable::KeepNewest(SandboxId sandbox, size_t count) {
  return db::Done(database_->Run(
      "DELETE FROM network_log WHERE sandbox_id = $1 AND id <= "
      "(SELECT id FROM network_log WHERE sandbox_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)",
      {sandbox.str(), static_cast<int64_t>(count)}));
}

Async<> NetworkLogTable::ForgetOld() {
  return db::Done(database_->Transact({{.sql = "DELETE FROM network_log WHERE decided_at < $1",
                                        .parameters = {Oldest()},
                                        .timeout = 5min}}));
}

}  // namespace space::store
