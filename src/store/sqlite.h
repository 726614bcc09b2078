#pragma once

#include <memory>
#include <string>

#include "store/database.h"

namespace space::store {

// Creates the file if there is none.
Result<std::unique_ptr<Database>> OpenSqlite(const std::string& path);

}  // namespace space::store
