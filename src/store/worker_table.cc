#include "store/worker_table.h"

#include "base/json.h"
#include "base/machine_name.h"

namespace space::store {
namespace {

constexpr std::string_view kRenewed = "renewed";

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
  json::array cached;
  for (const std::string& name : report.cached) cached.emplace_back(name);
  return ToJson({{"queued", report.queued},
                 {"owned", report.owned},
                 {"runtime", report.runtime},
                 {"runtime_version", report.runtime_version},
                 {"accelerator", report.accelerator},
                 {"pools", std::move(pools)},
                 {"cached", std::move(cached)}});
}

// Another release may have written them.
void ReadDetails(std::string_view text, WorkerReport* report) {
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
  for (const json::value& name : ArrayAt(details, "cached")) {
    if (name.is_string()) report->cached.emplace_back(name.get_string());
  }
}

std::vector<db::SqlValue> Values(std::string id, Duration lease, const WorkerReport* report) {
  if (report == nullptr) return {std::move(id), int64_t{lease.count()}};
  return {std::move(id),          int64_t{lease.count()},    report->address,
          report->machine,        int64_t{report->draining}, report->max_sandboxes,
          report->max_memory_mib, report->sandboxes,         report->memory_mib,
          DetailsToText(*report)};
}

Duration ReadRemaining(db::Columns& columns) {
  return floor<Duration>(std::chrono::microseconds(columns.Int()));
}

// As 0 or 1. A lease was last renewed its length before its end.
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
  CO_TRY(co_await database_->Run(
      StrCat("INSERT INTO workers (id, lease_ms, address, machine, draining, max_sandboxes, "
             "max_memory_mib, used_sandboxes, used_memory_mib, details, changed_at, expires_at) "
             "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, ",
             db::kDatabaseNow, ", ", db::kDatabaseNow, " + $2 * 1000) ON CONFLICT DO NOTHING"),
      Values(std::move(id), lease, &report)));
  co_return Ok();
}

// It never gets shorter, because gateways may still go by an earlier, longer one.
Async<std::optional<Timestamp>> WorkerTable::Renew(std::string id, Duration lease,
                                                   std::optional<WorkerReport> report) {
  const std::string end = StrCat(db::kDatabaseNow, " + $2 * 1000");
  std::string sql = StrCat("UPDATE workers SET lease_ms = $2, expires_at = CASE WHEN expires_at > ",
                           end, " THEN expires_at ELSE ", end, " END");
  if (report) {
    sql += StrCat(
        ", address = $3, machine = $4, draining = $5, max_sandboxes = $6, max_memory_mib = $7, "
        "used_sandboxes = $8, used_memory_mib = $9, details = $10, changed_at = ",
        db::kDatabaseNow);
  }
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(StrCat(sql, " WHERE id = $1 RETURNING ", db::kDatabaseNow),
                                        Values(std::move(id), lease, report ? &*report : nullptr)));
  co_return rows.empty() ? std::nullopt : std::optional(db::Columns(rows.front()).Time());
}

Async<> WorkerTable::Leave(std::string id) {
  CO_TRY(co_await database_->Transact({{"DELETE FROM workers WHERE id = $1", {id}}, Disown(id)}));
  co_return Ok();
}

Async<std::vector<std::string>> WorkerTable::Revoke(Overdue overdue) {
  const std::string is_overdue =
      StrCat("expires_at < $1 AND expires_at < ", db::kDatabaseNow, " AND lease_ms <= $2");
  const int64_t before = ToMicros(overdue.ended_before);
  const int64_t longest = overdue.longest.count();
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT id FROM workers WHERE " + is_overdue, {before, longest}));
  std::vector<std::string> revoked;
  for (const db::Row& row : rows) {
    std::string id = db::Columns(row).Text();
    const Result<db::Rows> done = co_await database_->Transact(
        {db::Guard(std::string(kRenewed),
                   {StrCat("DELETE FROM workers WHERE ", is_overdue, " AND id = $3 RETURNING 1"),
                    {before, longest, id}}),
         Disown(id)});
    if (!done && !db::HasReason(done.error(), kRenewed)) co_return done.error();
    if (done) revoked.push_back(std::move(id));
  }
  co_return revoked;
}

Async<std::vector<WorkerRow>> WorkerTable::ChangedSince(Timestamp since) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    StrCat("SELECT id, address, machine, draining, max_sandboxes, max_memory_mib, "
                           "used_sandboxes, used_memory_mib, details, changed_at, expires_at - ",
                           db::kDatabaseNow, " FROM workers WHERE changed_at >= $1 ORDER BY id"),
                    {ToMicros(since)}));
  std::vector<WorkerRow> workers;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    WorkerRow& worker = workers.emplace_back();
    worker.id = columns.Text();
    worker.report = {columns.Text(), columns.Text(), columns.Int() != 0, columns.Int(),
                     columns.Int(),  columns.Int(),  columns.Int()};
    ReadDetails(columns.Text(), &worker.report);
    worker.changed_at = columns.Time();
    worker.remaining = ReadRemaining(columns);
  }
  co_return workers;
}

Async<std::vector<WorkerLease>> WorkerTable::Leases() {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(StrCat("SELECT id, expires_at - ", db::kDatabaseNow, ", ",
                                               IsSilent(), " FROM workers")));
  std::vector<WorkerLease> leases;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    leases.push_back({columns.Text(), ReadRemaining(columns), columns.Int() != 0});
  }
  co_return leases;
}

Async<std::optional<Home>> WorkerTable::FindHome(std::string machine, int64_t memory_mib,
                                                 std::string except) {
  // The best of each kind of machine, because only CanLoadMemory can compare those.
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run(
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
          {memory_mib, std::move(except)}));
  std::optional<Home> best;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    Home home{columns.Text(), columns.Text(), CanLoadMemory(columns.Text(), machine),
              columns.Int() != 0};
    if (!best || (home.can_load && !best->can_load)) best = std::move(home);
  }
  co_return best;
}

}  // namespace space::store
