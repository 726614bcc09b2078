#include "store/cycle_table.h"

#include "db/table.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

// Cycles are numbered by the clock, so that a restored database uses no number twice.
std::string Seconds() { return StrCat('(', db::kDatabaseNow, " / 1000000)"); }

// Adds or locks the organisation's row, so that Hold and Advance never overlap. The SQL calls a
// cycle an epoch.
db::Statement Enter(const OrgId& org, std::string_view next) {
  return {StrCat("INSERT INTO chunk_epochs (org_id, epoch, due_at) VALUES ($1, ", Seconds(),
                 ", 0) ON CONFLICT (org_id) DO UPDATE SET epoch = ", next),
          {org.str()}};
}

}  // namespace

Async<uint32_t> CycleTable::Hold(OrgId org, std::string worker, std::string hold) {
  return db::One<uint32_t>(
      database_->Transact({Enter(org, "chunk_epochs.epoch"),
                           {"INSERT INTO chunk_holds (id, org_id, worker, epoch) "
                            "SELECT $2, org_id, $3, epoch FROM chunk_epochs WHERE org_id = $1 "
                            "RETURNING epoch",
                            {org.str(), hold, worker}}}));
}

Async<> CycleTable::Release(std::string hold) {
  return db::Done(database_->Run("DELETE FROM chunk_holds WHERE id = $1", {std::move(hold)}));
}

Async<> CycleTable::ReleaseAllOf(std::string worker) {
  return db::Done(database_->Run("DELETE FROM chunk_holds WHERE worker = $1", {std::move(worker)}));
}

Async<> CycleTable::ReleaseAbandoned() {
  return db::Done(database_->Run(StrCat(
      "DELETE FROM chunk_holds WHERE ", WorkerIsGone("chunk_holds.worker"),
      " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE owner = chunk_holds.worker) AND "
      "NOT EXISTS (SELECT 1 FROM volumes WHERE owner <> '' AND owner = chunk_holds.worker)")));
}

Async<> CycleTable::EnterAll() {
  return db::Done(
      database_->Run(StrCat("INSERT INTO chunk_epochs (org_id, epoch, due_at) SELECT org_id, ",
                            Seconds(), ", 0 FROM data_keys WHERE TRUE ON CONFLICT DO NOTHING")));
}

Async<std::optional<OrgId>> CycleTable::TakeDue(Duration interval) {
  const std::string is_due = StrCat("due_at <= ", db::kDatabaseNow);
  return db::First<OrgId>(
      database_->Run(StrCat("UPDATE chunk_epochs SET due_at = ", db::kDatabaseNow, " + $1 WHERE ",
                            is_due, " AND org_id IN (SELECT org_id FROM chunk_epochs WHERE ",
                            is_due, " ORDER BY due_at LIMIT 1) RETURNING org_id"),
                     {ToMicros(interval)}));
}

Async<OpenCycles> CycleTable::Advance(OrgId org) {
  return db::One<OpenCycles>(database_->Transact(
      {Enter(org,
             "CASE WHEN excluded.epoch > chunk_epochs.epoch THEN excluded.epoch "
             "ELSE chunk_epochs.epoch + 1 END"),
       {"SELECT COALESCE((SELECT MIN(epoch) FROM chunk_holds WHERE org_id = $1), epoch), epoch "
        "FROM chunk_epochs WHERE org_id = $1",
        {org.str()}}}));
}

}  // namespace space::store
