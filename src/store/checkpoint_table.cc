#include "store/checkpoint_table.h"

#include "db/table.h"

namespace space::store {
namespace {

db::ColumnList CheckpointColumns(Checkpoint& checkpoint) {
  return {{"id", &checkpoint.id},
          {"org_id", &checkpoint.org},
          {"sandbox_id", &checkpoint.sandbox},
          {"name", &checkpoint.name},
          {"rolling", &checkpoint.rolling},
          {"manifest", &checkpoint.manifest},
          {"stored_bytes", &checkpoint.stored_bytes},
          {"created_at", &checkpoint.created_at}};
}
constexpr db::Table<Checkpoint> kCheckpointRows("snapshots", CheckpointColumns);

}  // namespace

db::Statement CheckpointTable::Insert(const Checkpoint& checkpoint) {
  return kCheckpointRows.Insert(checkpoint) + " ON CONFLICT DO NOTHING";
}

db::Statement CheckpointTable::Keeping(const SnapshotId& id) {
  return db::Guard(kSourceGone, {"UPDATE snapshots SET rolling = rolling WHERE id = $1 RETURNING 1",
                                 {id.str()}});
}

Async<std::optional<Checkpoint>> CheckpointTable::Find(OrgId org, SnapshotId id) {
  return db::First(
      kCheckpointRows.Where(database_, "org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::optional<Checkpoint>> CheckpointTable::FindIn(SandboxId sandbox,
                                                         std::string name_or_id) {
  return db::First(kCheckpointRows.Where(database_, "sandbox_id = $1 AND (name = $2 OR id = $2)",
                                         {sandbox.str(), name_or_id}));
}

Async<std::vector<Checkpoint>> CheckpointTable::List(SandboxId sandbox, std::string before,
                                                     size_t limit) {
  return kCheckpointRows.Where(database_,
                               "sandbox_id = $1 AND ($2 = '' OR id < $2) ORDER BY id DESC LIMIT $3",
                               {sandbox.str(), std::move(before), static_cast<int64_t>(limit)});
}

Async<std::vector<Checkpoint>> CheckpointTable::ListRolling(SandboxId sandbox) {
  return kCheckpointRows.Where(database_, "sandbox_id = $1 AND rolling = 1 ORDER BY created_at",
                               {sandbox.str()});
}

Async<int64_t> CheckpointTable::CountNamed(SandboxId sandbox) {
  return db::One<int64_t>(database_->Run(
      "SELECT COUNT(*) FROM snapshots WHERE sandbox_id = $1 AND rolling = 0", {sandbox.str()}));
}

Async<> CheckpointTable::Remove(std::vector<SnapshotId> ids,
                                std::vector<db::Statement> statements) {
  for (const SnapshotId& id : ids)
    statements.push_back({"DELETE FROM snapshots WHERE id = $1", {id.str()}});
  return db::Done(database_->Transact(std::move(statements)));
}

Async<std::vector<std::string>> CheckpointTable::Roots(OrgId org) {
  return db::All<std::string>(database_->Run(
      "SELECT manifest FROM snapshots WHERE org_id = $1 "
      "UNION SELECT manifest FROM saved_templates WHERE org_id = $1 AND manifest <> '' "
      "UNION SELECT manifest FROM volumes WHERE org_id = $1 AND manifest <> '' "
      "UNION SELECT manifest FROM lost_disks WHERE org_id = $1 AND manifest <> '' "
      "UNION SELECT manifest FROM sandboxes WHERE org_id = $1 AND manifest <> ''",
      {org.str()}));
}

}  // namespace space::store
