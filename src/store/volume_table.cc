#include "store/volume_table.h"

#include "store/quota_table.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

db::Statement Inserting(const Volume& volume) {
  return {StrCat("INSERT INTO volumes (id, org_id, name, size_mib, created_at, manifest, "
                 "generation, stored_generation, clean) "
                 "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"),
          {volume.id.str(), volume.org.str(), volume.name, int64_t{volume.size_mib},
           ToMicros(volume.created_at), volume.manifest, volume.generation,
           volume.stored_generation, int64_t{volume.clean ? 1 : 0}}};
}

db::Statement Checking(db::Statement statement) {
  return db::Guard(std::string(VolumeTable::kChanged.code), std::move(statement));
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

Async<std::vector<Volume>> VolumeTable::Select(std::string condition,
                                               std::vector<db::SqlValue> parameters) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "SELECT id, org_id, name, size_mib, created_at, manifest, generation, "
                    "stored_generation, clean, owner FROM volumes WHERE " +
                        condition,
                    std::move(parameters)));
  std::vector<Volume> volumes;
  volumes.reserve(rows.size());
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    volumes.push_back({columns.As<VolumeId>(), columns.As<OrgId>(), columns.Text(),
                       static_cast<uint32_t>(columns.Int()), columns.Time(), columns.Text(),
                       columns.Int(), columns.Int(), columns.Int() != 0, columns.Text()});
  }
  co_return volumes;
}

Async<std::optional<Volume>> VolumeTable::Find(OrgId org, std::string name_or_id) {
  return db::First(Select("org_id = $1 AND (name = $2 OR id = $2)", {org.str(), name_or_id}));
}

Async<std::optional<Volume>> VolumeTable::Locate(VolumeId id) {
  return db::First(Select("id = $1", {id.str()}));
}

Async<std::vector<Volume>> VolumeTable::List(OrgId org, std::string after, size_t limit) {
  return Select("org_id = $1 AND name > $2 ORDER BY name LIMIT $3",
                {org.str(), std::move(after), static_cast<int64_t>(limit)});
}

Async<std::vector<Volume>> VolumeTable::OfWorker(std::string worker) {
  return Select(
      "owner = $1 OR EXISTS (SELECT 1 FROM sandboxes s WHERE s.owner = $1 AND "
      "s.org_id = volumes.org_id AND s.volumes <> '' AND s.volumes LIKE '%' || volumes.id || '%')",
      {std::move(worker)});
}

Async<> VolumeTable::Add(Volume volume) {
  std::vector<db::Statement> statements = {Inserting(volume)};
  QuotaTable::GuardVolumes(volume.org, &statements);
  QuotaTable quotas(database_);
  if (const Result<db::Rows> added = co_await database_->Transact(std::move(statements)); !added)
    co_return co_await quotas.Explain(volume.org, added.error());
  co_return co_await database_->Persist();
}

Async<std::vector<VolumeAttachment>> VolumeTable::Attachments(OrgId org, VolumeId volume) {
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

void VolumeTable::AddAttaching(const OrgId& org, std::vector<VolumeMount> mounts,
                               std::vector<db::Statement>* statements) {
  std::ranges::sort(mounts, {}, &VolumeMount::volume);  // So that no two wait for each other.
  for (const VolumeMount& mount : mounts) {
    statements->push_back(Lock(mount.volume));
    statements->push_back(Unattached(org, mount.volume, mount.read_only));
  }
}

Async<> VolumeTable::Replace(Volume before, Volume next) {
  std::vector<db::Statement> statements = {
      Checking({"UPDATE volumes SET manifest = $4, generation = $5, stored_generation = $6, "
                "clean = $7, owner = $8 WHERE id = $1 AND owner = $2 AND generation = $3 "
                "RETURNING 1",
                {before.id.str(), before.owner, before.generation, next.manifest, next.generation,
                 next.stored_generation, int64_t{next.clean}, next.owner}})};
  if (before.owner.empty() && !next.owner.empty())
    statements.push_back(Unattached(before.org, before.id, !before.clean, next.owner));
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return co_await database_->Persist();
}

Async<> VolumeTable::Remove(Volume volume) {
  CO_TRY(co_await database_->Transact({Lock(volume.id),
                                       Unattached(volume.org, volume.id, false),
                                       {"DELETE FROM volumes WHERE id = $1", {volume.id.str()}}}));
  co_return co_await database_->Persist();
}

// The generation grows, as saved memory may know a file system that is lost.
Async<std::vector<VolumeId>> VolumeTable::ReleaseAbandoned() {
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
