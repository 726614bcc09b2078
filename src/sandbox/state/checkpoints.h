// Finds and removes checkpoints, and frees the snapshot data that nothing needs any more.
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

  // Starts to collect the garbage that an earlier server left.
  Async<> Open();

  Async<Checkpoint> Get(OrgId org, SnapshotId id);
  Async<Checkpoint> GetIn(OrgId org, SandboxId sandbox, std::string name_or_id);
  // Newest first.
  Async<std::vector<Checkpoint>> List(OrgId org, SandboxId sandbox, std::string before,
                                      size_t limit);
  // Fails if the name is taken, or the sandbox has too many named checkpoints.
  Async<> CheckCanAdd(SandboxId sandbox, std::string name);

  Async<> Delete(OrgId org, SandboxId sandbox, std::string name_or_id);
  // Removes rolling checkpoints by their age.
  Async<> Thin(EntryPtr entry);
  Async<> ThinAll();
  // Call after a snapshot of the organisation was dropped or left unfinished.
  void CollectSoon(const OrgId& org);

 private:
  Task<> Collect();
  Async<std::vector<std::string>> ReadRoots(OrgId org);

  store::CheckpointTable table_;
  store::DataKeyTable keys_;
  Registry* registry_;
  runtime::Runtime* runtime_;
  std::set<OrgId> to_collect_;
  bool collecting_ = false;
  TaskGroup collector_;
};

}  // namespace space::sandbox
