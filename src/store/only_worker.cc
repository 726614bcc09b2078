#include "store/only_worker.h"

namespace space::store {

// A volume has an owner while its working copy is newer than its manifest. At the first generation
// no VM has written to it yet.
Async<> OwnEverything(db::Database* database) {
  const std::vector<db::SqlValue> worker = {std::string(kOnlyWorker)};
  CO_TRY(co_await database->Transact(
      {{"UPDATE sandboxes SET owner = $1 WHERE owner = ''", worker},
       {"UPDATE volumes SET owner = $1 WHERE owner = '' AND generation > 1 AND "
        "generation <> stored_generation",
        worker}}));
  co_return Ok();
}

Async<> DisownEverything(db::Database* database) {
  CO_TRY(co_await database->Transact({{.sql = "UPDATE sandboxes SET owner = ''", .timeout = 5min},
                                      {"UPDATE volumes SET owner = ''"}}));
  co_return Ok();
}

}  // namespace space::store
