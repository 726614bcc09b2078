// Reads and writes records. A table lists its columns once, each with the member that it stores:
//
//   db::ColumnList NoteColumns(Note& note) {
//     return {{"id", &note.id, db::kKey},
//             {"author", &note.author},
//             {"body", &note.body, db::kMutable}};
//   }
//   constexpr db::Table<Note> kNoteRows("notes", NoteColumns);
//
// To store a new member, add a migration (store/migrations.cc) and one entry to that list.
#pragma once

#include <boost/pfr/core.hpp>

#include "db/field.h"

namespace space::db {

// A column with none of these is written by Insert and never changed.
enum ColumnFlags : uint8_t {
  kKey = 1,      // Part of the primary key.
  kMutable = 2,  // Update and Upsert write it too.
  kLarge = 4,    // Detail::kBrief does not read it, so its member keeps its default.
};
enum class Detail : uint8_t { kWhole, kBrief };

struct Column {
  std::string_view name;  // Any SQL expression, if the column is only read.
  Field field;
  int flags = 0;
};
using ColumnList = std::vector<Column>;

namespace internal {
std::string SelectSql(std::string_view table, const ColumnList& columns, Detail detail);
Statement Insert(std::string_view table, const ColumnList& columns);
Statement Upsert(std::string_view table, const ColumnList& columns);
Statement Update(std::string_view table, const ColumnList& columns);
Result<> ReadRow(Row row, const ColumnList& columns, Detail detail);

template <typename T>
ColumnList ByPosition(T& value) {
  const auto each = [](auto&... members) { return ColumnList{{"", &members}...}; };
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::apply(each, value);
  } else if constexpr (std::is_aggregate_v<T>) {
    return std::apply(each, boost::pfr::structure_tie(value));
  } else {
    return each(value);
  }
}
}  // namespace internal

// A T for each row. Without `columns`, the query selects one value for a plain T, or one for each
// member of a struct, pair or tuple, in order. Any other number of values is an error.
template <typename T>
Result<std::vector<T>> Decode(Result<Rows> rows,
                              ColumnList (*columns)(T&) = internal::ByPosition<T>,
                              Detail detail = Detail::kWhole) {
  if (!rows) return rows.error();
  std::vector<T> records(rows->size());
  for (size_t i = 0; i < records.size(); ++i)
    TRY(internal::ReadRow(std::move((*rows)[i]), columns(records[i]), detail));
  return records;
}

// Runs `query` and decodes its rows.
template <typename T>
Async<std::vector<T>> All(Async<Rows> query, ColumnList (*columns)(T&) = internal::ByPosition<T>,
                          Detail detail = Detail::kWhole) {
  co_return Decode<T>(co_await std::move(query), columns, detail);
}

// The first record, if there is one.
template <typename T>
Async<std::optional<T>> First(Async<Rows> query) {
  return First(All<T>(std::move(query)));
}

// The first record, or else `if_none`. Without that, finding none is an error.
template <typename T>
Async<T> One(Async<Rows> query, std::optional<T> if_none = std::nullopt) {
  CO_TRY_ASSIGN(std::vector<T> found, Decode<T>(co_await std::move(query)));
  if (!found.empty()) co_return std::move(found.front());
  if (if_none) co_return std::move(*if_none);
  co_return MakeError(ErrorKind::kInternal, "database: a query returned no row");
}

// The statements that this makes end where more SQL can be appended.
template <typename Record>
class Table {
 public:
  // `name` may have an alias or joins, if the table is only read.
  constexpr Table(std::string_view name, ColumnList (*columns)(Record&))
      : name_(name), columns_(columns) {}

  // SELECT ... FROM name. Give its rows to Read, with the same `detail`.
  std::string Select(Detail detail = Detail::kWhole) const {
    return internal::SelectSql(name_, ColumnsOf(Record()), detail);
  }
  Async<std::vector<Record>> Read(Async<Rows> query, Detail detail = Detail::kWhole) const {
    return All<Record>(std::move(query), columns_, detail);
  }
  Async<std::vector<Record>> Where(Database* database, std::string_view condition,
                                   std::vector<SqlValue> parameters = {},
                                   Detail detail = Detail::kWhole) const {
    return Read(database->Run(StrCat(Select(detail), " WHERE ", condition), std::move(parameters)),
                detail);
  }

  // `more` are columns of the row that are not in the record.
  Statement Insert(const Record& record, const ColumnList& more = {}) const {
    ColumnList columns = ColumnsOf(record);
    columns.insert(columns.end(), more.begin(), more.end());
    return internal::Insert(name_, columns);
  }
  // INSERT ... ON CONFLICT (keys) DO UPDATE SET ...
  Statement Upsert(const Record& record) const {
    return internal::Upsert(name_, ColumnsOf(record));
  }
  // UPDATE name SET ... WHERE keys
  Statement Update(const Record& record) const {
    return internal::Update(name_, ColumnsOf(record));
  }

 private:
  // One list serves both directions, so it takes a mutable record. No caller of this sets a field.
  ColumnList ColumnsOf(const Record& record) const { return columns_(const_cast<Record&>(record)); }

  std::string_view name_;
  ColumnList (*columns_)(Record&);
};

}  // namespace space::db
