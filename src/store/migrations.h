#pragma once

#include <string_view>
#include <vector>

#include "store/database.h"

namespace space::store {

// Statements, separated by semicolons. Version N is what the first N migrations make.
using Migration = std::string_view;
const std::vector<Migration>& Migrations();

// Applies those that the database lacks, each whole or not at all. Refuses a newer database.
Async<> Migrate(Database* database, std::vector<Migration> migrations = Migrations());

}  // namespace space::store
