// A whole PostgreSQL database in a file, by pg_dump and pg_restore. These block, and must be at
// least as new as the server. No password is ever among their arguments.
#pragma once

#include <string>

#include "base/result.h"

namespace space::db {

class PostgresDump {
 public:
  // It sets PGPASSWORD if the URL has a password, so no other thread may be running yet.
  static Result<PostgresDump> Prepare(const std::string& url);

  // Writes a consistent snapshot, even while the database is being changed.
  Result<> Write(int file) const;
  // Restores all or nothing. The database must have none of the dump's tables.
  Result<> Restore(int file) const;

 private:
  std::string database_;  // The --dbname option.
};

}  // namespace space::db
