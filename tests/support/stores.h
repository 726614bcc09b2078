// The real PostgreSQL that scripts/with-stores starts. Tests that need it are skipped without.
#pragma once

#include <cstdlib>

#include "base/crypto.h"
#include "db/postgres.h"
#include "db/postgres_connection.h"
#include "support/temp_dir.h"

namespace space {

inline bool HasPostgres() { return std::getenv("SPACE_TEST_POSTGRES_URL") != nullptr; }

// In a schema that is empty at first, and the same each time that it is given the same directory.
inline Result<std::unique_ptr<db::Database>> OpenTestPostgres(const TempDir& directory,
                                                              db::PostgresOptions options = {}) {
  const char* url = std::getenv("SPACE_TEST_POSTGRES_URL");
  if (url == nullptr) return MakeError(ErrorKind::kInvalid, "SPACE_TEST_POSTGRES_URL is not set");
  const std::string schema = "test_" + ToHex(Sha256(directory.path())).substr(0, 16);
  TRY_ASSIGN(const auto connection, db::PostgresConnection::Open(url));
  TRY(connection->Transact({{"CREATE SCHEMA IF NOT EXISTS " + schema}}, After(20s), 20s).rows);
  options.url = StrCat(url, std::string_view(url).find('?') == std::string_view::npos ? '?' : '&',
                       "options=-csearch_path%3D", schema);
  return db::OpenPostgres(std::move(options));
}

}  // namespace space
