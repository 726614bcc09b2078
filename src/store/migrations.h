#pragma once

#include <string_view>
#include <vector>

#include "db/database.h"

namespace space::store {

// Statements, separated by semicolons. Version N is what the first N migrations make.
//
// During an upgrade, the release before goes on using a shared database. So a migration only adds:
// tables, indexes, and columns with a default. One that does more must also insert its version
// into breaking_migrations.
using Migration = std::string_view;
const std::vector<Migration>& Migrations();

// The version of a database that store/import.h is filling, and the reason that Migrate then gives.
inline constexpr int64_t kImportingVersion = 1'000'000;
inline constexpr Reason kImporting{"importing"};

// Applies those that the database lacks, each whole or not at all, even while other processes do
// the same. Refuses a newer database, unless it is shared and has only been added to.
Async<> Migrate(db::Database* database, std::vector<Migration> migrations = Migrations());

}  // namespace space::store
