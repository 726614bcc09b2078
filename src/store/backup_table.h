// Backups in progress. Each needs every blob that the database referred to when it began.
#pragma once

#include "db/database.h"

namespace space::store {

class BackupTable {
 public:
  explicit BackupTable(db::Database* database) : database_(database) {}

  // A garbage collector calls this after it has read what is in use, and removes nothing if true.
  Async<bool> AnyUnderWay();

  // False only if the database refers to nothing in the bucket.
  Async<bool> NamesAnyBlob();

  Async<> Begin(std::string id, Duration lease);
  // Fails with kConflict if the lease has run out, since blobs may have gone by then.
  Async<> Renew(std::string id, Duration lease);
  Async<> End(std::string id);

 private:
  db::Database* database_;
};

}  // namespace space::store
