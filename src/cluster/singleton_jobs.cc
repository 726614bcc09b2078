#include "cluster/singleton_jobs.h"

#include "base/log.h"

namespace space::cluster {

// A caller that does not get the job locks and writes nothing.
Task<bool> SingletonJobs::IsMine(std::string name, Duration every) {
  const Result<db::Rows> taken = co_await database_->Transact(
      {{"INSERT INTO chores (name, due_at) VALUES ($1, 0) ON CONFLICT DO NOTHING", {name}},
       {StrCat("UPDATE chores SET due_at = ", db::kDatabaseNow,
               " + $2 WHERE name = $1 AND due_at <= ", db::kDatabaseNow, " RETURNING 1"),
        {name, ToMicros(every)}}});
  LogIfFailed(taken, "asking whose turn it is for ", name);
  co_return taken && !taken->empty();
}

}  // namespace space::cluster
