// The volumes of every organisation.
#pragma once

#include "store/database.h"
#include "store/volume_records.h"

namespace space::store {

class VolumeTable {
 public:
  explicit VolumeTable(Database* database) : database_(database) {}

  Async<std::vector<Volume>> All();
  // What each of these has done survives a power cut. A name that is taken is kConflict.
  Async<> Save(Volume volume);
  Async<> Remove(VolumeId id);

 private:
  Database* database_;
};

}  // namespace space::store
