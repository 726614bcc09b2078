#include "cluster/singleton_jobs.h"

#include "base/crypto.h"
#include "base/log.h"

namespace space::cluster {

// The losers lock and write nothing.
Task<bool> SingletonJobs::IsMine(std::string name, Duration every) {
  const Result<db::Rows> taken = co_await database_->Transact(
      {{"INSERT INTO chores (name, due_at) VALUES ($1, 0) ON CONFLICT DO NOTHING", {name}},
       {StrCat("UPDATE chores SET due_at = ", db::kDatabaseNow,
               " + $2 WHERE name = $1 AND due_at <= ", db::kDatabaseNow, " RETURNING 1"),
        {name, int64_t{std::chrono::microseconds(every).count()}}}});
  LogIfFailed(taken, "asking whose turn it is for ", name);
  co_return taken && !taken->empty();
}

Duration Jittered(Duration pause) {
  return pause * (256 + static_cast<uint8_t>(RandomBytes(1).front())) / 511;
}

}  // namespace space::cluster
