#include "db/table.h"

namespace space::db::internal {
namespace {

bool IsRead(const Column& column, Detail detail) {
  return detail == Detail::kWhole || (column.flags & kLarge) == 0;
}

}  // namespace

std::string SelectSql(std::string_view table, const ColumnList& columns, Detail detail) {
  std::vector<std::string> names;
  for (const Column& column : columns) {
    if (IsRead(column, detail)) names.emplace_back(column.name);
  }
  return StrCat("SELECT ", Join(names, ", "), " FROM ", table);
}

Statement Insert(std::string_view table, const ColumnList& columns) {
  Statement insert;
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const Column& column : columns) {
    names.emplace_back(column.name);
    values.push_back(insert.Bind(column.field.Get()));
  }
  insert.sql =
      StrCat("INSERT INTO ", table, " (", Join(names, ", "), ") VALUES (", Join(values, ", "), ')');
  return insert;
}

Statement Upsert(std::string_view table, const ColumnList& columns) {
  std::vector<std::string> keys;
  std::vector<std::string> changes;
  for (const auto& [name, field, flags] : columns) {
    if ((flags & kKey) != 0) keys.emplace_back(name);
    if ((flags & kMutable) != 0) changes.push_back(StrCat(name, " = excluded.", name));
  }
  return Insert(table, columns) +
         StrCat(" ON CONFLICT (", Join(keys, ", "), ") DO UPDATE SET ", Join(changes, ", "));
}

Statement Update(std::string_view table, const ColumnList& columns) {
  Statement update;
  std::vector<std::string> keys;
  std::vector<std::string> changes;
  for (const auto& [name, field, flags] : columns) {
    if ((flags & (kKey | kMutable)) == 0) continue;
    ((flags & kKey) != 0 ? keys : changes).push_back(StrCat(name, " = ", update.Bind(field.Get())));
  }
  update.sql =
      StrCat("UPDATE ", table, " SET ", Join(changes, ", "), " WHERE ", Join(keys, " AND "));
  return update;
}

Result<> ReadRow(Row row, const ColumnList& columns, Detail detail) {
  const auto is_read = [detail](const Column& column) { return IsRead(column, detail); };
  if (const auto wanted = std::ranges::count_if(columns, is_read); wanted != std::ssize(row))
    return MakeError(ErrorKind::kInternal, "database: got ", row.size(), " columns, not ", wanted);
  size_t next = 0;
  for (const Column& column : columns) {
    if (!is_read(column)) continue;
    if (const Result<> read = column.field.Set(std::move(row[next++])); !read)
      return read.error().In("database: column " +
                             (column.name.empty() ? StrCat(next) : StrCat(column.name)));
  }
  return Ok();
}

}  // namespace space::db::internal
