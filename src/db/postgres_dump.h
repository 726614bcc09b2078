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

  // As it was at one moment, whatever is being written to it meanwhile.
  Result<> Write(int file) const;
  // All of it or nothing, into a database that has none of its tables.
  Result<> Restore(int file) const;

 private:
  std::string database_;  // The option that names it.
};

}  // namespace space::db
