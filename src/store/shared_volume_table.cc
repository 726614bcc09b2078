#include "store/shared_volume_table.h"

#include "store/worker_table.h"

namespace space::store {
namespace {

db::Statement Checking(db::Statement statement) {
  return db::Guard(std::string(SharedVolumeTable::kChanged), std::move(statement));
}

// It comes before the look at the sandboxes, which then sees all that earlier turns have stored.
db::Statement Lock(const VolumeId& id) {
  return Checking({"UPDATE volumes SET clean = clean WHERE id = $1 RETURNING 1", {id.str()}});
}

db::Statement Unattached(const OrgId& org, const VolumeId& id, bool only_writers,
                         const std::string& except_on = "") {
  return Checking(
      {"SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM sandboxes WHERE org_id = $1 AND "
       "volumes <> '' AND volumes LIKE $2 AND ($3 = '' OR owner <> $3))",
       {org.str(), MountPattern(id, only_writers), except_on}});
}

}  // namespace

Async<std::vector<VolumeAttachment>> SharedVolumeTable::Attachments(OrgId org, VolumeId volume) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT id, state, owner, volumes FROM sandboxes WHERE org_id = $1 "
                              "AND volumes <> '' AND volumes LIKE $2 ORDER BY id",
                              {org.str(), volume.empty() ? "%" : MountPattern(volume, false)}));
  std::vector<VolumeAttachment> found;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    VolumeAttachment each{columns.As<SandboxId>(),
                          kSandboxStates.Parse(columns.Text()).value_or(SandboxState::kFailed),
                          columns.Text()};
    CO_TRY_ASSIGN(const std::vector<VolumeMount> mounts, MountsFromText(columns.Text()));
    for (const VolumeMount& mount : mounts) {
      each.mount = mount;
      if (volume.empty() || mount.volume == volume) found.push_back(each);
    }
  }
  co_return found;
}

void SharedVolumeTable::AddAttaching(const OrgId& org, std::vector<VolumeMount> mounts,
                                     std::vector<db::Statement>* statements) {
  std::ranges::sort(mounts, {}, &VolumeMount::volume);  // So that no two wait for each other.
  for (const VolumeMount& mount : mounts) {
    statements->push_back(Lock(mount.volume));
    statements->push_back(Unattached(org, mount.volume, mount.read_only));
  }
}

Async<> SharedVolumeTable::Replace(Volume before, Volume next) {
  std::vector<db::Statement> statements = {
      Checking({"UPDATE volumes SET manifest = $4, generation = $5, stored_generation = $6, "
                "clean = $7, owner = $8 WHERE id = $1 AND owner = $2 AND generation = $3 "
                "RETURNING 1",
                {before.id.str(), before.owner, before.generation, next.manifest, next.generation,
                 next.stored_generation, int64_t{next.clean}, next.owner}})};
  if (before.owner.empty() && !next.owner.empty())
    statements.push_back(Unattached(before.org, before.id, !before.clean, next.owner));
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return Ok();
}

Async<> SharedVolumeTable::Remove(Volume volume) {
  CO_TRY(co_await database_->Transact({Lock(volume.id),
                                       Unattached(volume.org, volume.id, false),
                                       {"DELETE FROM volumes WHERE id = $1", {volume.id.str()}}}));
  co_return Ok();
}

// The generation grows, as saved memory may know a file system that is lost.
Async<std::vector<VolumeId>> SharedVolumeTable::ReleaseAbandoned() {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "UPDATE volumes SET owner = '', generation = generation + 1, "
                    "stored_generation = generation + 1, clean = 0 WHERE owner <> '' AND " +
                    WorkerIsGone("volumes.owner") + " RETURNING id"));
  std::vector<VolumeId> ids;
  ids.reserve(rows.size());
  for (const db::Row& row : rows) ids.push_back(db::Columns(row).As<VolumeId>());
  co_return ids;
}

}  // namespace space::store
