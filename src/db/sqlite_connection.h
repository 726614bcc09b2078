// One connection to SQLite. Its calls block, and only one thread at a time may make them.
#pragma once

#include <map>
#include <memory>

#include "db/database.h"

struct sqlite3;
struct sqlite3_stmt;

namespace space::db {

class SqliteConnection {
 public:
  static Result<SqliteConnection> Open(const std::string& path);

  // See Database::Transact.
  Result<Rows> Transact(const std::vector<Statement>& statements);
  sqlite3* handle() const { return connection_.get(); }

 private:
  using Prepared = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  explicit SqliteConnection(sqlite3* opened);
  Result<Rows> Execute(const Statement& statement);
  Result<Rows> ExecuteAll(const std::vector<Statement>& statements);
  Result<sqlite3_stmt*> Prepare(const std::string& sql);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, Prepared> prepared_;
};

}  // namespace space::db
