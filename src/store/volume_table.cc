#include "store/volume_table.h"

namespace space::store {

Async<std::vector<Volume>> VolumeTable::All() {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT id, org_id, name, size_mib, created_at, manifest, "
                                        "generation, stored_generation, clean FROM volumes"));
  std::vector<Volume> volumes;
  volumes.reserve(rows.size());
  for (const Row& row : rows) {
    Columns columns(row);
    volumes.push_back({columns.As<VolumeId>(), columns.As<OrgId>(), columns.Text(),
                       static_cast<uint32_t>(columns.Int()), columns.Time(), columns.Text(),
                       columns.Int(), columns.Int(), columns.Int() != 0});
  }
  co_return volumes;
}

Async<> VolumeTable::Save(Volume volume) {
  CO_TRY(co_await database_->Run(
      "INSERT INTO volumes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (id) "
      "DO UPDATE SET manifest = $6, generation = $7, stored_generation = $8, clean = $9",
      {volume.id.str(), volume.org.str(), volume.name, int64_t{volume.size_mib},
       ToMicros(volume.created_at), volume.manifest, volume.generation, volume.stored_generation,
       int64_t{volume.clean ? 1 : 0}}));
  co_return co_await database_->Persist();
}

Async<> VolumeTable::Remove(VolumeId id) {
  CO_TRY(co_await database_->Run("DELETE FROM volumes WHERE id = $1", {id.str()}));
  co_return co_await database_->Persist();
}

}  // namespace space::store
