#pragma once

#include <memory>
#include <string>

#include "db/database.h"

namespace space::db {

// Creates the file if there is none.
Result<std::unique_ptr<Database>> OpenSqlite(const std::string& path);

}  // namespace space::db
