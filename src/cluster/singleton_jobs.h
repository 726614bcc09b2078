// Work that one worker does for all. A turn only saves effort: two may overlap, and one may be lost
// with its worker, so a chore must be safe to do twice, and to do late.
#pragma once

#include "db/database.h"

namespace space::cluster {

class SingletonJobs {
 public:
  explicit SingletonJobs(db::Database* database) : database_(database) {}

  // True for one caller in each period of `every`, and for none if the database fails.
  Task<bool> IsMine(std::string name, Duration every);

 private:
  db::Database* database_;
};

// From half of `pause` to all of it, so that workers which started together do not stay together.
Duration Jittered(Duration pause);

}  // namespace space::cluster
