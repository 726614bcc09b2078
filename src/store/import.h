// Fills a cluster's new database from one machine's. From BeginImport until FinishImport, no server
// starts on it, and all steps may be done again.
#pragma once

#include "db/database.h"

namespace space::store {

// Migrates `shared`. kConflict if a cluster has used it.
Async<> BeginImport(db::Database* shared);
// `sqlite` has been migrated, and nothing else is using it. Returns the number of rows.
Async<int64_t> CopyRows(db::Database* sqlite, db::Database* shared);
Async<> FinishImport(db::Database* shared);

}  // namespace space::store
