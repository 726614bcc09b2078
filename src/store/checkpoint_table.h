// Checkpoints, and with them all that keeps a snapshot's data alive.
#pragma once

#include "store/database.h"
#include "store/records.h"

namespace space::store {

class CheckpointTable {
 public:
  explicit CheckpointTable(Database* database) : database_(database) {}

  // For a store::Change. It does nothing if the sandbox has one of that name.
  static Statement Insert(const Checkpoint& checkpoint);

  Async<std::optional<Checkpoint>> Find(OrgId org, SnapshotId id);
  Async<std::optional<Checkpoint>> FindIn(SandboxId sandbox, std::string name_or_id);
  // Newest first. `before` is an id, or empty.
  Async<std::vector<Checkpoint>> List(SandboxId sandbox, std::string before, size_t limit);
  // Oldest first.
  Async<std::vector<Checkpoint>> ListRolling(SandboxId sandbox);
  // Of every organisation.
  Async<std::vector<SandboxId>> SandboxesWithRolling();
  Async<int64_t> CountNamed(SandboxId sandbox);
  Async<> Remove(std::vector<SnapshotId> ids);

  // The manifests that the organisation's checkpoints, saved templates and sandboxes name, all at
  // one instant.
  Async<std::vector<std::string>> Roots(OrgId org);

 private:
  Async<std::vector<Checkpoint>> Select(std::string condition, std::vector<SqlValue> parameters);

  Database* database_;
};

}  // namespace space::store
