// A SQL database. Statements keep to what SQLite and PostgreSQL have in common: parameters $1, $2
// and so on, TEXT and BIGINT columns, ON CONFLICT and RETURNING.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "io/task.h"

namespace space::store {

using SqlValue = std::variant<std::monostate, int64_t, std::string>;

struct Statement {
  std::string sql;
  std::vector<SqlValue> parameters;
};

inline SqlValue TimeOrNull(std::optional<Timestamp> time) {
  return time ? SqlValue(ToMicros(*time)) : SqlValue();
}

using Row = std::vector<SqlValue>;
using Rows = std::vector<Row>;

class Database {
 public:
  virtual ~Database() = default;

  // Runs all the statements or none, and returns the rows of the last. What it has done survives
  // the death of this process. A violated constraint is kConflict.
  virtual Async<Rows> Transact(std::vector<Statement> statements) = 0;

  // What has been done so far also survives a power cut.
  virtual Async<> Persist() = 0;

  Async<Rows> Run(std::string sql, std::vector<SqlValue> parameters = {}) {
    return Transact({{std::move(sql), std::move(parameters)}});
  }
};

// Reads a row's columns in order. NULL reads as empty or zero.
class Columns {
 public:
  explicit Columns(const Row& row) : row_(row) {}

  std::string Text() { return Next<std::string>(); }
  int64_t Int() { return Next<int64_t>(); }
  Timestamp Time() { return FromMicros(Int()); }
  std::optional<Timestamp> TimeOrNull() {
    const bool is_null = row_[next_].index() == 0;
    const Timestamp time = Time();
    return is_null ? std::nullopt : std::optional(time);
  }
  template <typename Id>
  Id As() {
    return Id::Parse(Text()).value_or(Id());
  }

 private:
  template <typename T>
  T Next() {
    const T* value = std::get_if<T>(&row_[next_++]);
    return value != nullptr ? *value : T();
  }

  const Row& row_;
  size_t next_ = 0;
};

}  // namespace space::store
