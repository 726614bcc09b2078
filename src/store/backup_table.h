// Backups in progress. Each needs every blob that the database referred to when it began.
#pragma once

#include "store/table_base.h"

namespace space::store {

class BackupTable : public TableBase {
 public:
  using TableBase::TableBase;

  // A garbage collector calls this after it has read what is in use, and removes nothing if true.
  Async<bool> AnyUnderWay();

  // False only if the database refers to nothing in the bucket.
  Async<bool> NamesAnyBlob();

  Async<> Begin(std::string id, Duration lease);
  // Fails with kConflict if the lease has run out, since blobs may have gone by then.
  Async<> Renew(std::string id, Duration lease);
  Async<> End(std::string id);
};

}  // namespace space::store
