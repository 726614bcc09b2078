#include "store/volume_table.h"

#include "store/quota_table.h"

namespace space::store {
namespace {

db::Statement Inserting(const Volume& volume, std::string_view otherwise) {
  return {StrCat("INSERT INTO volumes (id, org_id, name, size_mib, created_at, manifest, "
                 "generation, stored_generation, clean) "
                 "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                 otherwise),
          {volume.id.str(), volume.org.str(), volume.name, int64_t{volume.size_mib},
           ToMicros(volume.created_at), volume.manifest, volume.generation,
           volume.stored_generation, int64_t{volume.clean ? 1 : 0}}};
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

Async<std::vector<Volume>> VolumeTable::All() { return Select("TRUE", {}); }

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
  std::vector<db::Statement> statements = {Inserting(volume, "")};
  QuotaTable::GuardVolumes(volume.org, &statements);
  QuotaTable quotas(database_);
  if (const Result<db::Rows> added = co_await database_->Transact(std::move(statements)); !added)
    co_return co_await quotas.Explain(volume.org, added.error());
  co_return co_await database_->Persist();
}

Async<> VolumeTable::Save(Volume volume) {
  CO_TRY(co_await database_->Transact(
      {Inserting(volume,
                 " ON CONFLICT (id) DO UPDATE SET manifest = $6, generation = $7, "
                 "stored_generation = $8, clean = $9")}));
  co_return co_await database_->Persist();
}

Async<> VolumeTable::Remove(VolumeId id) {
  CO_TRY(co_await database_->Run("DELETE FROM volumes WHERE id = $1", {id.str()}));
  co_return co_await database_->Persist();
}

}  // namespace space::store
