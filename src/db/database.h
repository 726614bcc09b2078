// A SQL database. Statements keep to what SQLite and PostgreSQL have in common: parameters $1, $2
// and so on, TEXT and BIGINT columns, ON CONFLICT and RETURNING. TEXT holds any bytes, and sorts by
// them as long as they are UTF-8. Neither is ever converted to the other.
//
// Transactions that are in flight together may run in any order, or at once. Each statement sees
// what was committed when it began, and a row that it changes stays locked until the end. To lock a
// row, update it: reading it is not enough.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "io/task.h"

namespace space::db {

using SqlValue = std::variant<std::monostate, int64_t, std::string>;

struct Statement {
  std::string sql;
  std::vector<SqlValue> parameters;
  std::string guard;   // See Guard.
  Duration timeout{};  // Raises the time limit of its whole transaction.

  // Adds a parameter, and returns its placeholder, such as "$3".
  std::string Bind(SqlValue value) {
    parameters.push_back(std::move(value));
    return StrCat('$', parameters.size());
  }
};

inline Statement operator+(Statement statement, std::string_view more_sql) {
  statement.sql += more_sql;
  return statement;
}

// Makes a SELECT, or a statement with RETURNING, a condition of its transaction. If it finds no
// row, all is undone, and the error is kConflict with that `reason`. Its rows are dropped.
inline Statement Guard(Reason reason, Statement statement) {
  statement.guard = reason.code;
  return statement;
}
inline Error GuardError(const std::string& reason) {
  return MakeError(ErrorKind::kConflict, "database: nothing was changed: ", reason)
      .Because(Reason(reason));
}

// The reason of a kUnavailable error whose transaction may have committed, or may yet commit. After
// any other error, the transaction has changed nothing.
inline constexpr Reason kOutcomeUnknown{"outcome_unknown"};

// In a statement, the database's own clock, in microseconds since 1970.
inline constexpr std::string_view kDatabaseNow = "now_micros()";

using Row = std::vector<SqlValue>;
using Rows = std::vector<Row>;

class Database {
 public:
  virtual ~Database() = default;

  // Runs all the statements or none, and returns the rows of the last. What it has done survives
  // the death of this process. A violated constraint is kConflict, and a database that cannot be
  // reached in time is kUnavailable.
  virtual Async<Rows> Transact(std::vector<Statement> statements) = 0;

  // What has been done so far also survives a power cut.
  virtual Async<> Persist() = 0;

  // Whether other processes, of other releases too, may be using it.
  virtual bool IsShared() const { return false; }

  Async<Rows> Run(std::string sql, std::vector<SqlValue> parameters = {}) {
    return Transact({{std::move(sql), std::move(parameters)}});
  }
};

// Runs `query` and drops its rows.
inline Async<> Done(Async<Rows> query) { co_return (co_await std::move(query)).status(); }

// Whether `query` returns a row.
inline Async<bool> Any(Async<Rows> query) {
  CO_TRY_ASSIGN(const Rows rows, co_await std::move(query));
  co_return !rows.empty();
}

// For a query that finds one record at most.
template <typename T>
Async<std::optional<T>> First(Async<std::vector<T>> query) {
  CO_TRY_ASSIGN(std::vector<T> found, co_await std::move(query));
  co_return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

}  // namespace space::db
