#include "store/backup_table.h"

namespace space::store {
namespace {

int64_t Micros(Duration span) { return std::chrono::microseconds(span).count(); }

}  // namespace

Async<bool> BackupTable::AnyUnderWay() {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    StrCat("SELECT 1 FROM backups WHERE expires_at > ", db::kDatabaseNow)));
  co_return !rows.empty();
}

// Every snapshot stands on a template's parcel.
Async<bool> BackupTable::NamesAnyBlob() {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT 1 FROM parcels WHERE label <> '' LIMIT 1"));
  co_return !rows.empty();
}

Async<> BackupTable::Begin(std::string id, Duration lease) {
  CO_TRY(co_await database_->Transact(
      {{StrCat("DELETE FROM backups WHERE expires_at <= ", db::kDatabaseNow)},
       {StrCat("INSERT INTO backups (id, expires_at) VALUES ($1, ", db::kDatabaseNow, " + $2)"),
        {id, Micros(lease)}}}));
  co_return Ok();
}

Async<> BackupTable::Renew(std::string id, Duration lease) {
  const db::Statement renew = {
      StrCat("UPDATE backups SET expires_at = ", db::kDatabaseNow, " + $2 WHERE id = $1 AND ",
             "expires_at > ", db::kDatabaseNow, " RETURNING 1"),
      {id, Micros(lease)}};
  CO_TRY(co_await database_->Transact({db::Guard("backup_lapsed", renew)}));
  co_return Ok();
}

Async<> BackupTable::End(std::string id) {
  CO_TRY(co_await database_->Run("DELETE FROM backups WHERE id = $1", {id}));
  co_return Ok();
}

}  // namespace space::store
