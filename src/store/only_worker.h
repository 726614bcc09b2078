// One machine is a cluster of one worker, which owns all of its records.
#pragma once

#include "db/database.h"

namespace space::store {

inline constexpr std::string_view kOnlyWorker = "local";

// Makes it the owner of records that have none, as those of format 1 do. Call it at each start.
Async<> OwnEverything(db::Database* database);
// For records that move to a cluster, whose workers then take them over.
Async<> DisownEverything(db::Database* database);

}  // namespace space::store
