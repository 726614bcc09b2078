// The cycles that a cluster writes organisations' chunks in, and who holds them open.
// snapshot/garbage.h says why.
#pragma once

#include "base/id.h"
#include "db/database.h"

namespace space::store {

struct OpenCycles {
  uint32_t oldest = 0;
  uint32_t newest = 0;
};

class CycleTable {
 public:
  explicit CycleTable(db::Database* database) : database_(database) {}

  // Returns the cycle that `hold`, a new id, keeps open. Release it even if this fails.
  Async<uint32_t> Hold(OrgId org, std::string worker, std::string hold);
  Async<> Release(std::string hold);
  // For a worker that starts.
  Async<> ReleaseAllOf(std::string worker);
  // Those of workers that are gone, and have nothing left that what they wrote could be a root of.
  Async<> ReleaseAbandoned();

  // Enters the organisations whose chunks came from one machine.
  Async<> EnterAll();
  // One whose round is due. It is due for nobody else until `interval` has passed.
  Async<std::optional<OrgId>> TakeDue(Duration interval);
  // Begins a new cycle.
  Async<OpenCycles> Advance(OrgId org);

 private:
  Async<> Change(std::string sql, std::vector<db::SqlValue> parameters);

  db::Database* database_;
};

}  // namespace space::store
