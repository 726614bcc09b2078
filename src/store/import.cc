#include "store/import.h"

#include "db/table.h"
#include "store/migrations.h"
#include "store/worker_table.h"

namespace space::store {
namespace {

constexpr Reason kInUse{"in_use"};
constexpr int64_t kRowsAtOnce = 500;
constexpr Duration kTimeout = 10min;

Async<int64_t> CopyTable(db::Database* sqlite, db::Database* shared, std::string table) {
  CO_TRY_ASSIGN(const std::vector<std::string> columns,
                co_await db::All<std::string>(
                    sqlite->Run("SELECT name FROM pragma_table_info($1)", {table})));
  std::vector<std::string> places;
  for (size_t i = 1; i <= columns.size(); ++i) places.push_back(StrCat('$', i));
  const std::string select = StrCat("SELECT ", Join(columns, ", "), ", rowid FROM ", table,
                                    " WHERE rowid > $1 ORDER BY rowid LIMIT $2");
  const std::string insert = StrCat("INSERT INTO ", table, " (", Join(columns, ", "), ") VALUES (",
                                    Join(places, ", "), ')');
  int64_t copied = 0;
  for (db::SqlValue last = int64_t{0};;) {
    CO_TRY_ASSIGN(db::Rows rows, co_await sqlite->Run(select, {last, kRowsAtOnce}));
    if (rows.empty()) co_return copied;
    copied += std::ssize(rows);
    std::vector<db::Statement> statements;
    for (db::Row& row : rows) {
      last = row.back();
      row.pop_back();
      statements.push_back({.sql = insert, .parameters = std::move(row), .timeout = kTimeout});
    }
    CO_TRY(co_await shared->Transact(std::move(statements)));
  }
}

}  // namespace

Async<> BeginImport(db::Database* shared) {
  const Result<> migrated = co_await Migrate(shared);
  if (!migrated) co_return migrated.error().Is(kImporting) ? Ok() : migrated;
  const Result<db::Rows> begun = co_await shared->Transact(
      {db::Guard(kInUse, {"SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM orgs)"}),
       {"INSERT INTO migrations (version) VALUES ($1)", {kImportingVersion}}});
  if (begun) co_return Ok();
  if (!begun.error().Is(kInUse)) co_return begun.error();
  co_return MakeError(ErrorKind::kConflict,
                      "the cluster's database is in use already; give a new, empty one");
}

Async<int64_t> CopyRows(db::Database* sqlite, db::Database* shared) {
  // Tables are copied in the order that they were made, so each follows those that it refers to.
  // `parcels` is skipped: one machine has no shared files, and an earlier attempt's are still good.
  CO_TRY_ASSIGN(const std::vector<std::string> tables,
                co_await db::All<std::string>(
                    sqlite->Run("SELECT name FROM sqlite_master WHERE type = 'table' AND "
                                "name NOT LIKE 'sqlite%' AND name NOT IN ('migrations', 'parcels') "
                                "ORDER BY rowid")));
  std::vector<db::Statement> clearing;
  for (auto table = tables.rbegin(); table != tables.rend(); ++table)
    clearing.push_back({.sql = "DELETE FROM " + *table, .timeout = kTimeout});
  CO_TRY(co_await shared->Transact(std::move(clearing)));
  int64_t copied = 0;
  for (const std::string& table : tables) {
    const Result<int64_t> rows = co_await CopyTable(sqlite, shared, table);
    if (!rows) co_return rows.error().In("copying the table " + table);
    copied += *rows;
  }
  CO_TRY(co_await DisownEverything(shared));
  co_return copied;
}

Async<> FinishImport(db::Database* shared) {
  return db::Done(shared->Run("DELETE FROM migrations WHERE version = $1", {kImportingVersion}));
}

}  // namespace space::store
