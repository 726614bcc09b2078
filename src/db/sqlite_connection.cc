#include "db/sqlite_connection.h"

#include <sqlite3.h>

namespace space::db {
namespace {

Error Failure(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  const bool is_full =
      code == SQLITE_FULL || sqlite3_extended_errcode(connection) == SQLITE_IOERR_SHMSIZE;
  const ErrorKind kind = code == SQLITE_CONSTRAINT ? ErrorKind::kConflict
                         : is_full                 ? ErrorKind::kUnavailable
                                                   : ErrorKind::kInternal;
  return MakeError(kind, "database: ", sqlite3_errmsg(connection));
}

void Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    sqlite3_bind_int64(statement, index, *number);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  }
}

SqlValue ReadColumn(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return {};
    case SQLITE_INTEGER: return int64_t{sqlite3_column_int64(statement, column)};
    default:
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      return std::string(text, sqlite3_column_bytes(statement, column));
  }
}

}  // namespace

SqliteConnection::SqliteConnection(sqlite3* opened) : connection_(opened, sqlite3_close) {}

Result<SqliteConnection> SqliteConnection::Open(const std::string& path) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  SqliteConnection connection(opened);
  // With WAL and NORMAL, a commit survives the process at once, and a power cut soon after. The
  // query opens the log, while this process may still open files.
  constexpr const char* kPragmas =
      "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
      "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; SELECT COUNT(*) FROM sqlite_master";
  if (code != SQLITE_OK || sqlite3_exec(opened, kPragmas, nullptr, nullptr, nullptr) != SQLITE_OK)
    return Failure(opened);
  const auto now = [](sqlite3_context* context, int, sqlite3_value**) {
    sqlite3_result_int64(context, ToMicros(Now()));
  };
  if (sqlite3_create_function(opened, "now_micros", 0, SQLITE_UTF8, nullptr, now, nullptr,
                              nullptr) != SQLITE_OK)
    return Failure(opened);
  return connection;
}

Result<Rows> SqliteConnection::Execute(const Statement& statement) {
  TRY_ASSIGN(sqlite3_stmt* const prepared, Prepare(statement.sql));
  for (size_t i = 0; i < statement.parameters.size(); ++i) {
    // SQLite takes $2 as a name, and numbers names in the order that they first appear.
    const int index = sqlite3_bind_parameter_index(prepared, StrCat('$', i + 1).c_str());
    Bind(prepared, index, statement.parameters[i]);
  }
  Rows rows;
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(prepared)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int i = 0; i < sqlite3_column_count(prepared); ++i) row.push_back(ReadColumn(prepared, i));
  }
  Result<Rows> result = std::move(rows);
  if (!statement.guard.empty())
    result = result->empty() ? Result<Rows>(GuardError(statement.guard)) : Rows();
  if (code != SQLITE_DONE) result = Failure(connection_.get());
  sqlite3_reset(prepared);
  sqlite3_clear_bindings(prepared);
  return result;
}

Result<Rows> SqliteConnection::Transact(const std::vector<Statement>& statements) {
  if (statements.size() == 1) return Execute(statements.front());
  Result<Rows> rows = ExecuteAll(statements);
  if (!rows) std::ignore = Execute({"ROLLBACK"});
  return rows;
}

Result<Rows> SqliteConnection::ExecuteAll(const std::vector<Statement>& statements) {
  TRY(Execute({"BEGIN IMMEDIATE"}));
  Rows last;
  for (const Statement& statement : statements) {
    TRY_ASSIGN(last, Execute(statement));
  }
  TRY(Execute({"COMMIT"}));
  return last;
}

Result<sqlite3_stmt*> SqliteConnection::Prepare(const std::string& sql) {
  if (const auto cached = prepared_.find(sql); cached != prepared_.end())
    return cached->second.get();
  constexpr size_t kMaxCached = 256;
  if (prepared_.size() == kMaxCached) prepared_.clear();
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
    return Failure(connection_.get());
  }
  prepared_.emplace(sql, Prepared(statement, sqlite3_finalize));
  return statement;
}

}  // namespace space::db
