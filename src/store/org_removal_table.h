// The records of organisations that are being deleted. Deletion has three steps, each safe to
// repeat: Mark, then Empty, which frees the name, and then Drop.
#pragma once

#include "store/build_table.h"

namespace space::store {

struct MarkedOrg {
  OrgId id;
  Timestamp marked_at;
};

class OrgRemovalTable : public TableBase {
 public:
  using TableBase::TableBase;

  // It survives a power cut. Fails with kConflict unless the organisation is disabled.
  Async<> Mark(OrgId org);
  Async<std::vector<MarkedOrg>> List(bool emptied);

  Async<std::vector<BuildId>> UnfinishedBuilds(OrgId org);
  // Whether it has a sandbox or an unfinished build, on any worker.
  Async<bool> HasWork(OrgId org);
  Async<bool> HasVolumes(OrgId org);

  // Removes its rows. Its counts of changes stay, for workers that have yet to read them.
  Async<> Empty(OrgId org);
  Async<> Drop(OrgId org);

  // The organisation of a sandbox or an operation, but only if it is disabled.
  Async<std::optional<OrgId>> DisabledOwnerOf(SandboxId id) { return Owner("sandboxes", id.str()); }
  Async<std::optional<OrgId>> DisabledOwnerOf(OperationId id) {
    return Owner("operations", id.str());
  }

 private:
  Async<std::optional<OrgId>> Owner(std::string_view table, std::string id);
};

}  // namespace space::store
