// The cycles that a cluster writes organisations' chunks in, and who holds them open.
// snapshot/garbage.h says why.
#pragma once

#include "base/id.h"
#include "store/table_base.h"

namespace space::store {

struct OpenCycles {
  uint32_t oldest = 0;
  uint32_t newest = 0;
};

class CycleTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Returns the cycle that `hold`, a new id, keeps open. Release it even if this fails.
  Async<uint32_t> Hold(OrgId org, std::string worker, std::string hold);
  Async<> Release(std::string hold);
  // Called when a worker starts.
  Async<> ReleaseAllOf(std::string worker);
  // Releases the holds of workers that are gone. It waits until they own no sandbox or volume,
  // since those could still come to refer to chunks that they wrote.
  Async<> ReleaseAbandoned();

  // Adds a row for each organisation that lacks one, as after `space migrate`.
  Async<> EnterAll();
  // Claims an organisation that is due for garbage collection. It is next due after `interval`.
  Async<std::optional<OrgId>> TakeDue(Duration interval);
  // Begins a new cycle.
  Async<OpenCycles> Advance(OrgId org);
};

}  // namespace space::store
