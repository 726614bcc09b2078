#include "store/backup_table.h"

namespace space::store {

Async<bool> BackupTable::AnyUnderWay() {
  return db::Any(
      database_->Run(StrCat("SELECT 1 FROM backups WHERE expires_at > ", db::kDatabaseNow)));
}

// Every snapshot depends on a template's shared file, so it is enough to look for one of those.
Async<bool> BackupTable::NamesAnyBlob() {
  return db::Any(database_->Run("SELECT 1 FROM parcels WHERE label <> '' LIMIT 1"));
}

Async<> BackupTable::Begin(std::string id, Duration lease) {
  return db::Done(database_->Transact(
      {{StrCat("DELETE FROM backups WHERE expires_at <= ", db::kDatabaseNow)},
       {StrCat("INSERT INTO backups (id, expires_at) VALUES ($1, ", db::kDatabaseNow, " + $2)"),
        {id, ToMicros(lease)}}}));
}

Async<> BackupTable::Renew(std::string id, Duration lease) {
  const db::Statement renew = {
      StrCat("UPDATE backups SET expires_at = ", db::kDatabaseNow, " + $2 WHERE id = $1 AND ",
             "expires_at > ", db::kDatabaseNow, " RETURNING 1"),
      {id, ToMicros(lease)}};
  return db::Done(database_->Transact({db::Guard(Reason("backup_lapsed"), renew)}));
}

Async<> BackupTable::End(std::string id) {
  return db::Done(database_->Run("DELETE FROM backups WHERE id = $1", {id}));
}

}  // namespace space::store
