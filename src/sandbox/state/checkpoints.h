// The checkpoints that exist: finding them, removing them, and freeing what nothing needs any more.
#pragma once

#include "runtime/runtime.h"
#include "sandbox/state/registry.h"
#include "store/checkpoint_table.h"
#include "store/data_key_table.h"

namespace space::sandbox {

class Checkpoints {
 public:
  static constexpr int64_t kMaxNamed = 1000;  // For each sandbox.
  static constexpr std::string_view kRollingPrefix = "auto-";

  Checkpoints(const Executor& executor, db::Database* database, Registry* registry,
              runtime::Runtime* runtime)
      : table_(database),
        keys_(database),
        registry_(registry),
        runtime_(runtime),
        collector_(executor) {}

  // Collects what an earlier server left.
  Async<> Open();

  Async<Checkpoint> Get(OrgId org, SnapshotId id);
  Async<Checkpoint> GetIn(OrgId org, SandboxId sandbox, std::string name_or_id);
  // Newest first.
  Async<std::vector<Checkpoint>> List(OrgId org, SandboxId sandbox, std::string before,
                                      size_t limit);
  // Whether the sandbox can have one more, of this name.
  Async<> CheckCanAdd(SandboxId sandbox, std::string name);

  Async<> Delete(OrgId org, SandboxId sandbox, std::string name_or_id);
  // Removes rolling checkpoints by their age.
  Async<> Thin(EntryPtr entry);
  Async<> ThinAll();
  // For when a snapshot of the organisation has been dropped, or was never finished.
  void CollectSoon(const OrgId& org);

 private:
  Task<> Collect();
  Async<std::vector<std::string>> ReadRoots(OrgId org);

  store::CheckpointTable table_;
  store::DataKeyTable keys_;
  Registry* registry_;
  runtime::Runtime* runtime_;
  std::set<OrgId> littered_;
  bool collecting_ = false;
  TaskGroup collector_;
};

}  // namespace space::sandbox
