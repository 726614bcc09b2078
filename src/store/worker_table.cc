#include "store/worker_table.h"

#include "base/json.h"
#include "base/machine_name.h"
#include "db/table.h"

namespace space::store {
namespace {

constexpr Reason kRenewed{"renewed"};

std::string DetailsToText(const WorkerReport& report) {
  json::array pools;
  for (const WorkerPool& pool : report.pools) {
    pools.push_back({{"name", pool.name},
                     {"owner", pool.owner},
                     {"vcpu", pool.shape.vcpu},
                     {"memory_mib", pool.shape.memory_mib},
                     {"disk_mib", pool.shape.disk_mib},
                     {"floor", pool.floor},
                     {"target", pool.target},
                     {"ready", pool.ready}});
  }
  return ToJson({{"queued", report.queued},
                 {"owned", report.owned},
                 {"runtime", report.runtime},
                 {"runtime_version", report.runtime_version},
                 {"accelerator", report.accelerator},
                 {"pools", std::move(pools)},
                 {"cached", json::array(report.cached.begin(), report.cached.end())}});
}

// Lenient, because a worker of another release may have written the details.
Result<> ReadDetails(std::string_view text, WorkerReport* report) {
  const json::object details = ParseJsonObject(text).value_or(json::object());
  report->queued = IntAt(details, "queued");
  report->owned = IntAt(details, "owned");
  report->runtime = StringAt(details, "runtime");
  report->runtime_version = StringAt(details, "runtime_version");
  report->accelerator = StringAt(details, "accelerator");
  for (const json::value& value : ArrayAt(details, "pools")) {
    const json::object* pool = value.if_object();
    if (pool == nullptr) continue;
    const auto size = [pool](std::string_view key) {
      return static_cast<uint32_t>(IntAt(*pool, key));
    };
    report->pools.push_back({StringAt(*pool, "name"),
                             StringAt(*pool, "owner"),
                             {size("vcpu"), size("memory_mib"), size("disk_mib")},
                             IntAt(*pool, "floor"),
                             IntAt(*pool, "target"),
                             IntAt(*pool, "ready")});
  }
  report->cached = StringsAt(details, "cached");
  return Ok();
}

db::ColumnList ReportColumns(WorkerReport& report) {
  return {{"address", &report.address},
          {"machine", &report.machine},
          {"draining", &report.draining},
          {"max_sandboxes", &report.max_sandboxes},
          {"max_memory_mib", &report.max_memory_mib},
          {"used_sandboxes", &report.sandboxes},
          {"used_memory_mib", &report.memory_mib},
          {"details", db::Text<DetailsToText, ReadDetails>(&report)}};
}

// SQL for what is left of the lease, in milliseconds.
const std::string& RemainingSql() {
  static const std::string kSql = StrCat("(expires_at - ", db::kDatabaseNow, ") / 1000");
  return kSql;
}

db::ColumnList WorkerColumns(WorkerRow& worker) {
  db::ColumnList columns = ReportColumns(worker.report);
  columns.insert(columns.end(), {{"id", &worker.id},
                                 {"changed_at", &worker.changed_at},
                                 {RemainingSql(), &worker.remaining}});
  return columns;
}
constexpr db::Table<WorkerRow> kWorkerRows("workers", WorkerColumns);

// SQL for WorkerLease::silent, as 0 or 1. The last renewal was at expires_at minus lease_ms.
std::string IsSilent() {
  constexpr std::chrono::microseconds kSilence = 15s;
  return StrCat("CASE WHEN expires_at - lease_ms * 1000 < ", db::kDatabaseNow, " - ",
                kSilence.count(), " THEN 1 ELSE 0 END");
}

db::Statement Disown(std::string worker) {
  return {"UPDATE sandboxes SET owner = '', revision = revision + 2 WHERE owner = $1",
          {std::move(worker)}};
}

}  // namespace

Async<> WorkerTable::Register(std::string id, WorkerReport report, Duration lease) {
  db::Statement insert{.parameters = {std::move(id), lease.count()}};
  std::string names = "id, lease_ms, changed_at, expires_at";
  std::string values = StrCat("$1, $2, ", db::kDatabaseNow, ", ", db::kDatabaseNow, " + $2 * 1000");
  for (const db::Column& column : ReportColumns(report)) {
    names += StrCat(", ", column.name);
    values += ", " + insert.Bind(column.field.Get());
  }
  insert.sql =
      StrCat("INSERT INTO workers (", names, ") VALUES (", values, ") ON CONFLICT DO NOTHING");
  return db::Done(database_->Transact({std::move(insert)}));
}

// A renewal never shortens the lease, because gateways may still rely on an earlier, longer one.
Async<std::optional<Timestamp>> WorkerTable::Renew(std::string id, Duration lease,
                                                   std::optional<WorkerReport> report) {
  const std::string end = StrCat(db::kDatabaseNow, " + $2 * 1000");
  db::Statement update{
      StrCat("UPDATE workers SET lease_ms = $2, expires_at = CASE WHEN expires_at > ", end,
             " THEN expires_at ELSE ", end, " END"),
      {std::move(id), lease.count()}};
  if (report) {
    for (const db::Column& column : ReportColumns(*report))
      update.sql += StrCat(", ", column.name, " = ", update.Bind(column.field.Get()));
    update.sql += StrCat(", changed_at = ", db::kDatabaseNow);
  }
  update.sql += StrCat(" WHERE id = $1 RETURNING ", db::kDatabaseNow);
  return db::First<Timestamp>(database_->Transact({std::move(update)}));
}

Async<> WorkerTable::Leave(std::string id) {
  return db::Done(database_->Transact({{"DELETE FROM workers WHERE id = $1", {id}}, Disown(id)}));
}

Async<std::vector<std::string>> WorkerTable::Revoke(Overdue overdue) {
  const std::string is_overdue =
      StrCat("expires_at < $1 AND expires_at < ", db::kDatabaseNow, " AND lease_ms <= $2");
  const int64_t before = ToMicros(overdue.ended_before);
  const int64_t longest = overdue.longest.count();
  CO_TRY_ASSIGN(const auto ids,
                co_await db::All<std::string>(database_->Run(
                    "SELECT id FROM workers WHERE " + is_overdue, {before, longest})));
  std::vector<std::string> revoked;
  for (const std::string& id : ids) {
    const Result<db::Rows> done = co_await database_->Transact(
        {db::Guard(kRenewed,
                   {StrCat("DELETE FROM workers WHERE ", is_overdue, " AND id = $3 RETURNING 1"),
                    {before, longest, id}}),
         Disown(id)});
    if (!done && !done.error().Is(kRenewed)) co_return done.error();
    if (done) revoked.push_back(id);
  }
  co_return revoked;
}

Async<std::vector<WorkerRow>> WorkerTable::ChangedSince(Timestamp since) {
  return kWorkerRows.Where(database_, "changed_at >= $1 ORDER BY id", {ToMicros(since)});
}

Async<std::vector<WorkerLease>> WorkerTable::Leases() {
  return db::All<WorkerLease>(
      database_->Run(StrCat("SELECT id, ", RemainingSql(), ", ", IsSilent(), " FROM workers")));
}

Async<std::optional<Home>> WorkerTable::FindHome(std::string machine, int64_t memory_mib,
                                                 std::string except) {
  // SQL picks the best worker of each kind of machine. Only CanLoadMemory can compare the kinds.
  using Candidate = std::tuple<std::string, std::string, std::string, bool>;
  CO_TRY_ASSIGN(
      const auto candidates,
      co_await db::All<Candidate>(database_->Run(
          StrCat("WITH alive AS (SELECT id, address, machine, random() AS draw, ", IsSilent(),
                 " AS silent, "
                 "CASE WHEN used_sandboxes < max_sandboxes AND used_memory_mib + $1 <= "
                 "max_memory_mib THEN 1 ELSE 0 END AS fits FROM workers "
                 "WHERE draining = 0 AND id <> $2 AND expires_at > ",
                 db::kDatabaseNow,
                 "), ranked AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY machine "
                 "ORDER BY fits DESC, draw) AS place FROM alive "
                 "WHERE silent = (SELECT MIN(silent) FROM alive)) "
                 "SELECT id, address, machine, fits FROM ranked WHERE place = 1 "
                 "ORDER BY fits DESC, draw"),
          {memory_mib, std::move(except)})));
  std::optional<Home> best;
  for (const auto& [id, address, its_machine, fits] : candidates) {
    Home home{id, address, CanLoadMemory(its_machine, machine), fits};
    if (!best || (home.can_load && !best->can_load)) best = std::move(home);
  }
  co_return best;
}

// A volume has an owner while its working copy is newer than its manifest. At the first generation
// no VM has written to it yet.
Async<> OwnEverything(db::Database* database) {
  const std::vector<db::SqlValue> worker = {std::string(kOnlyWorker)};
  return db::Done(
      database->Transact({{"UPDATE sandboxes SET owner = $1 WHERE owner = ''", worker},
                          {"UPDATE volumes SET owner = $1 WHERE owner = '' AND generation > 1 AND "
                           "generation <> stored_generation",
                           worker}}));
}

Async<> DisownEverything(db::Database* database) {
  return db::Done(database->Transact({{.sql = "UPDATE sandboxes SET owner = ''", .timeout = 5min},
                                      {"UPDATE volumes SET owner = ''"}}));
}

}  // namespace space::store
