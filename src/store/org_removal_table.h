// The records of organisations that are being deleted. One goes in three steps, each of which can
// be repeated: it is marked, then emptied, which frees its name, and then dropped.
#pragma once

#include "store/build_table.h"

namespace space::store {

struct MarkedOrg {
  OrgId id;
  Timestamp marked_at;
};

class OrgRemovalTable {
 public:
  explicit OrgRemovalTable(db::Database* database) : database_(database) {}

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

  // Of a sandbox or an operation. Nothing unless that organisation is disabled.
  Async<std::optional<OrgId>> DisabledOwnerOf(SandboxId id) { return Owner("sandboxes", id.str()); }
  Async<std::optional<OrgId>> DisabledOwnerOf(OperationId id) {
    return Owner("operations", id.str());
  }

 private:
  Async<std::optional<OrgId>> Owner(std::string_view table, std::string id);

  db::Database* database_;
};

}  // namespace space::store
