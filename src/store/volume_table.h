// The volumes of every organisation.
#pragma once

#include "db/database.h"
#include "model/volume_records.h"

namespace space::store {

class VolumeTable {
 public:
  explicit VolumeTable(db::Database* database) : database_(database) {}

  Async<std::vector<Volume>> All();
  Async<std::optional<Volume>> Find(OrgId org, std::string name_or_id);
  // In any organisation.
  Async<std::optional<Volume>> Locate(VolumeId id);
  // In the order of names.
  Async<std::vector<Volume>> List(OrgId org, std::string after, size_t limit);
  // Those that it owns, or that its sandboxes have.
  Async<std::vector<Volume>> OfWorker(std::string worker);

  // What each of these has done survives a power cut. A name that is taken is kConflict.
  Async<> Add(Volume volume);
  Async<> Save(Volume volume);
  Async<> Remove(VolumeId id);

 private:
  Async<std::vector<Volume>> Select(std::string condition, std::vector<db::SqlValue> parameters);

  db::Database* database_;
};

}  // namespace space::store
