#pragma once

#include "db/database.h"

namespace space::store {

// The database must outlive every table that is made from it.
class TableBase {
 public:
  explicit TableBase(db::Database* database) : database_(database) {}

 protected:
  db::Database* database_;
};

}  // namespace space::store
