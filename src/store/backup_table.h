// Backups that are being made. Each needs all that the database named when it began.
#pragma once

#include "db/database.h"

namespace space::store {

class BackupTable {
 public:
  explicit BackupTable(db::Database* database) : database_(database) {}

  // A collector asks after it has read what is in use, and removes nothing if there is one.
  Async<bool> AnyUnderWay();

  // False only if the database could go with an empty bucket.
  Async<bool> NamesAnyBlob();

  Async<> Begin(std::string id, Duration lease);
  // Fails with kConflict if the lease has run out, since blobs may have gone by then.
  Async<> Renew(std::string id, Duration lease);
  Async<> End(std::string id);

 private:
  db::Database* database_;
};

}  // namespace space::store
