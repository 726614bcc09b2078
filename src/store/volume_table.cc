#include "store/volume_table.h"

#include "db/table.h"
#include "store/quota_table.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

db::ColumnList VolumeColumns(Volume& volume) {
  return {{"id", &volume.id, db::kKey},
          {"org_id", &volume.org},
          {"name", &volume.name},
          {"size_mib", &volume.size_mib},
          {"created_at", &volume.created_at},
          {"manifest", &volume.manifest, db::kMutable},
          {"generation", &volume.generation, db::kMutable},
          {"stored_generation", &volume.stored_generation, db::kMutable},
          {"clean", &volume.clean, db::kMutable},
          {"owner", &volume.owner, db::kMutable}};
}
constexpr db::Table<Volume> kVolumeRows("volumes", VolumeColumns);

db::Statement Checking(db::Statement statement) {
  return db::Guard(VolumeTable::kChanged, std::move(statement));
}

// Lock the row before reading the sandboxes, so that the read sees what earlier holders committed.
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

Async<std::optional<Volume>> VolumeTable::Find(OrgId org, std::string name_or_id) {
  return db::First(kVolumeRows.Where(database_, "org_id = $1 AND (name = $2 OR id = $2)",
                                     {org.str(), name_or_id}));
}

Async<std::optional<Volume>> VolumeTable::Locate(VolumeId id) {
  return db::First(kVolumeRows.Where(database_, "id = $1", {id.str()}));
}

Async<std::vector<Volume>> VolumeTable::List(OrgId org, std::string after, size_t limit) {
  return kVolumeRows.Where(database_, "org_id = $1 AND name > $2 ORDER BY name LIMIT $3",
                           {org.str(), std::move(after), static_cast<int64_t>(limit)});
}

Async<std::vector<Volume>> VolumeTable::OfWorker(std::string worker) {
  return kVolumeRows.Where(
      database_,
      "owner = $1 OR EXISTS (SELECT 1 FROM sandboxes s WHERE s.owner = $1 AND "
      "s.org_id = volumes.org_id AND s.volumes <> '' AND s.volumes LIKE '%' || volumes.id || '%')",
      {std::move(worker)});
}

Async<> VolumeTable::Add(Volume volume) {
  std::vector<db::Statement> statements = {kVolumeRows.Insert(volume)};
  QuotaTable::GuardVolumes(volume.org, &statements);
  QuotaTable quotas(database_);
  if (const Result<db::Rows> added = co_await database_->Transact(std::move(statements)); !added)
    co_return co_await quotas.Explain(volume.org, added.error());
  co_return co_await database_->Persist();
}

Async<std::vector<VolumeAttachment>> VolumeTable::Attachments(OrgId org, VolumeId volume) {
  using Found = std::tuple<SandboxId, std::string, std::string, std::string>;
  CO_TRY_ASSIGN(const std::vector<Found> rows,
                co_await db::All<Found>(database_->Run(
                    "SELECT id, state, owner, volumes FROM sandboxes WHERE org_id = $1 "
                    "AND volumes <> '' AND volumes LIKE $2 ORDER BY id",
                    {org.str(), volume.empty() ? "%" : MountPattern(volume, false)})));
  std::vector<VolumeAttachment> found;
  for (const auto& [sandbox, state, owner, text] : rows) {
    VolumeAttachment each{sandbox, kSandboxStates.Parse(state).value_or(SandboxState::kFailed),
                          owner};
    CO_TRY_ASSIGN(const std::vector<VolumeMount> mounts, MountsFromText(text));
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
  db::Statement update = kVolumeRows.Update(next);
  update.sql += " AND owner = " + update.Bind(before.owner);
  update.sql += StrCat(" AND generation = ", update.Bind(before.generation), " RETURNING 1");
  std::vector<db::Statement> statements = {Checking(std::move(update))};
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
  return db::All<VolumeId>(
      database_->Run("UPDATE volumes SET owner = '', generation = generation + 1, "
                     "stored_generation = generation + 1, clean = 0 WHERE owner <> '' AND " +
                     WorkerIsGone("volumes.owner") + " RETURNING id"));
}

}  // namespace space::store
