// Checkpoints, and the query for all manifests that the garbage collector must keep.
#pragma once

#include "model/records.h"
#include "store/table_base.h"

namespace space::store {

// The reason of a guard: what a new sandbox was to start from has been deleted or replaced.
inline constexpr Reason kSourceGone{"source_gone"};

class CheckpointTable : public TableBase {
 public:
  using TableBase::TableBase;

  // For a store::Change. It does nothing if the sandbox has one of that name.
  static db::Statement Insert(const Checkpoint& checkpoint);
  // A guard for storing a sandbox that starts from this checkpoint. It fails with kSourceGone.
  static db::Statement Keeping(const SnapshotId& id);

  Async<std::optional<Checkpoint>> Find(OrgId org, SnapshotId id);
  Async<std::optional<Checkpoint>> FindIn(SandboxId sandbox, std::string name_or_id);
  // Newest first. `before` is an id, or empty.
  Async<std::vector<Checkpoint>> List(SandboxId sandbox, std::string before, size_t limit);
  // Oldest first.
  Async<std::vector<Checkpoint>> ListRolling(SandboxId sandbox);
  // Counts the checkpoints that are not rolling.
  Async<int64_t> CountNamed(SandboxId sandbox);
  // Runs `statements` first, in the same transaction.
  Async<> Remove(std::vector<SnapshotId> ids, std::vector<db::Statement> statements = {});

  // The manifests that the organisation's checkpoints, saved templates, volumes and sandboxes
  // name, all at one instant.
  Async<std::vector<std::string>> Roots(OrgId org);
};

}  // namespace space::store
