#include "store/checkpoint_table.h"

namespace space::store {

db::Statement CheckpointTable::Insert(const Checkpoint& checkpoint) {
  return {"INSERT INTO snapshots VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
          {checkpoint.id.str(), checkpoint.org.str(), checkpoint.sandbox.str(), checkpoint.name,
           int64_t{checkpoint.rolling}, checkpoint.manifest,
           static_cast<int64_t>(checkpoint.stored_bytes), ToMicros(checkpoint.created_at)}};
}

db::Statement CheckpointTable::Keeping(const SnapshotId& id) {
  return db::Guard(
      std::string(kSourceGone),
      {"UPDATE snapshots SET rolling = rolling WHERE id = $1 RETURNING 1", {id.str()}});
}

Async<std::vector<Checkpoint>> CheckpointTable::Select(std::string condition,
                                                       std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT id, org_id, sandbox_id, name, rolling, manifest, "
                                        "stored_bytes, created_at FROM snapshots WHERE " +
                                            condition,
                                        std::move(parameters)));
  std::vector<Checkpoint> checkpoints;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    checkpoints.push_back({columns.As<SnapshotId>(), columns.As<OrgId>(), columns.As<SandboxId>(),
                           columns.Text(), columns.Int() != 0, columns.Text(),
                           static_cast<uint64_t>(columns.Int()), columns.Time()});
  }
  co_return checkpoints;
}

Async<std::optional<Checkpoint>> CheckpointTable::Find(OrgId org, SnapshotId id) {
  return db::First(Select("org_id = $1 AND id = $2", {org.str(), id.str()}));
}

Async<std::optional<Checkpoint>> CheckpointTable::FindIn(SandboxId sandbox,
                                                         std::string name_or_id) {
  return db::First(
      Select("sandbox_id = $1 AND (name = $2 OR id = $2)", {sandbox.str(), name_or_id}));
}

Async<std::vector<Checkpoint>> CheckpointTable::List(SandboxId sandbox, std::string before,
                                                     size_t limit) {
  return Select("sandbox_id = $1 AND ($2 = '' OR id < $2) ORDER BY id DESC LIMIT $3",
                {sandbox.str(), std::move(before), static_cast<int64_t>(limit)});
}

Async<std::vector<Checkpoint>> CheckpointTable::ListRolling(SandboxId sandbox) {
  return Select("sandbox_id = $1 AND rolling = 1 ORDER BY created_at", {sandbox.str()});
}

Async<std::vector<SandboxId>> CheckpointTable::SandboxesWithRolling() {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT DISTINCT sandbox_id FROM snapshots WHERE rolling = 1"));
  std::vector<SandboxId> ids;
  ids.reserve(rows.size());
  for (const db::Row& row : rows) ids.push_back(db::Columns(row).As<SandboxId>());
  co_return ids;
}

Async<int64_t> CheckpointTable::CountNamed(SandboxId sandbox) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run(
          "SELECT COUNT(*) FROM snapshots WHERE sandbox_id = $1 AND rolling = 0", {sandbox.str()}));
  co_return db::Columns(rows.front()).Int();
}

Async<> CheckpointTable::Remove(std::vector<SnapshotId> ids,
                                std::vector<db::Statement> statements) {
  for (const SnapshotId& id : ids)
    statements.push_back({"DELETE FROM snapshots WHERE id = $1", {id.str()}});
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<std::vector<std::string>> CheckpointTable::Roots(OrgId org) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT manifest FROM snapshots WHERE org_id = $1 UNION "
                                        "SELECT manifest FROM saved_templates WHERE org_id = $1 "
                                        "AND manifest <> '' "
                                        "UNION SELECT manifest FROM volumes "
                                        "WHERE org_id = $1 AND manifest <> '' "
                                        "UNION SELECT manifest FROM sandboxes "
                                        "WHERE org_id = $1 AND manifest <> ''",
                                        {org.str()}));
  std::vector<std::string> manifests;
  manifests.reserve(rows.size());
  for (const db::Row& row : rows) manifests.push_back(db::Columns(row).Text());
  co_return manifests;
}

}  // namespace space::store
