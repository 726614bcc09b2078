// Periodic jobs that one worker runs for the whole cluster. This only saves effort: two runs may
// overlap, and one may be lost with its worker, so a job must be safe to run twice or late.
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

}  // namespace space::cluster
