#include "cluster/chores.h"

#include "base/crypto.h"
#include "base/log.h"

namespace space::cluster {

// The losers lock and write nothing.
Task<bool> Chores::IsMine(std::string name, Duration every) {
  const Result<store::Rows> taken = co_await database_->Transact(
      {{"INSERT INTO chores (name, due_at) VALUES ($1, 0) ON CONFLICT DO NOTHING", {name}},
       {StrCat("UPDATE chores SET due_at = ", store::kDatabaseNow,
               " + $2 WHERE name = $1 AND due_at <= ", store::kDatabaseNow, " RETURNING 1"),
        {name, int64_t{std::chrono::microseconds(every).count()}}}});
  LogIfFailed(taken, "asking whose turn it is for ", name);
  co_return taken && !taken->empty();
}

Duration Jittered(Duration pause) {
  return pause * (256 + static_cast<uint8_t>(RandomBytes(1).front())) / 511;
}

}  // namespace space::cluster
