// A Database on PostgreSQL 13 or newer. A transaction takes one round trip and leaves only
// prepared statements in its session, so it works through a pooler. If the pooler does not
// track prepared statements, the connection stops preparing them.
//
// A transaction is tried again only if it certainly did nothing: it was not sent, the server undid
// it, or it only reads.
#pragma once

#include <memory>
#include <string>

#include "db/database.h"

namespace space::db {

struct PostgresOptions {
  // As libpq takes it. The PG* variables supply what it leaves out.
  std::string url;
  // Each has a thread, and is made when it is first needed.
  size_t connections = 4;
  // For a transaction, with its wait for a connection and all its tries. Only a connection that is
  // being made can outlast it: by the resolver's limit, and by 2 s for each address.
  Duration time_limit = 5s;
};

// Fails only if the URL is malformed, or libpq is missing. No error quotes a password.
Result<std::unique_ptr<Database>> OpenPostgres(PostgresOptions options);

}  // namespace space::db
