// The contract of Database. Every implementation is listed at the end of this file.
#include "db/database.h"

#include <filesystem>

#include "base/files.h"
#include "db/sqlite.h"
#include "db/table.h"
#include "support/loop.h"
#include "support/stores.h"

namespace space::db {
namespace {

struct Backend {
  const char* name;
  // Empty at first, and the same database each time that it is given the same directory.
  Result<std::unique_ptr<Database>> (*open)(const TempDir& directory);
};
void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

class DatabaseContract : public testing::TestWithParam<Backend>, public Loop {
 protected:
  DatabaseContract() {
    Do(database_->Run(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, name TEXT, parent BIGINT REFERENCES t (id))"));
  }

  static Statement Insert(int64_t id) { return {"INSERT INTO t (id) VALUES ($1)", {id}}; }
  Rows Ids() { return Do(database_->Run("SELECT id FROM t ORDER BY id")); }

  TempDir directory_;
  std::unique_ptr<Database> database_ = Must(GetParam().open(directory_));
};

TEST_P(DatabaseContract, ValuesComeBackAsTheyWent) {
  const Rows rows = {{INT64_MIN, ""}, {0, {}}, {1, "007"}, {INT64_MAX, "'; DROP TABLE t; -- é $1"}};
  for (const Row& row : rows) Do(database_->Run("INSERT INTO t (id, name) VALUES ($1, $2)", row));
  EXPECT_EQ(Do(database_->Run("SELECT id, name FROM t ORDER BY id")), rows);
}

TEST_P(DatabaseContract, ParametersMayRepeatAndComeInAnyOrder) {
  EXPECT_EQ(Do(database_->Run("INSERT INTO t (name, id, parent) VALUES ($2, $1, $1) "
                              "RETURNING id, name, parent",
                              {7, "seven"})),
            (Rows{{7, "seven", 7}}));
}

TEST_P(DatabaseContract, ReturnsTheRowsOfTheLastStatement) {
  EXPECT_EQ(Do(database_->Transact(
                {Insert(5), {"SELECT id FROM t"}, Insert(6), {"SELECT COUNT(*) FROM t"}})),
            Rows{Row{2}});
}

TEST_P(DatabaseContract, AFailureUndoesTheWholeTransaction) {
  const std::pair<Statement, ErrorKind> failures[] = {
      {Insert(1), ErrorKind::kConflict},
      {{"INSERT INTO t (id, parent) VALUES (2, 99)"}, ErrorKind::kConflict},
      {{"SELECT missing FROM t"}, ErrorKind::kInternal}};
  for (const auto& [statement, kind] : failures) {
    EXPECT_THAT(Await(database_->Transact({Insert(1), statement, Insert(3)})), Fails(kind));
    EXPECT_EQ(Ids(), Rows{});
  }
  Do(database_->Transact({Insert(1), Insert(2)}));
  EXPECT_THAT(Await(database_->Transact({Insert(1)})), Fails(ErrorKind::kConflict));
  EXPECT_EQ(Ids(), (Rows{Row{1}, Row{2}}));
}

TEST_P(DatabaseContract, TransactionsInFlightTogetherDoNotMix) {
  std::vector<Pending<Result<Rows>>> pending;
  for (int64_t id = 1; id <= 20; ++id) {
    pending.push_back(Start(database_->Transact({Insert(id), Insert(0)})));
  }
  int winners = 0;
  for (const auto& each : pending) winners += Await(each).has_value();
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(Ids().size(), 2U);
}

TEST_P(DatabaseContract, ACommitIsSeenWithoutACleanShutdown) {
  Do(database_->Transact({Insert(1), Insert(2)}));
  const auto still_open = std::exchange(database_, Must(GetParam().open(directory_)));
  EXPECT_EQ(Ids(), (Rows{Row{1}, Row{2}}));
}

TEST_P(DatabaseContract, TakesAnyNumberOfDifferentStatements) {
  std::vector<Statement> statements;
  for (int id = 0; id < 600; ++id)
    statements.push_back({StrCat("INSERT INTO t (id) VALUES (", id, ")")});
  Do(database_->Transact(statements));
  EXPECT_EQ(Ids().size(), 600U);
}

TEST_P(DatabaseContract, SteadyWritingLosesNothingAndLeavesNoLogThatGrows) {
  constexpr int64_t kWrites = 48;
  for (int64_t i = 0; i < kWrites; ++i) {
    Do(database_->Transact({Insert(i + 1),
                            {"UPDATE t SET name = $1 WHERE id = 1",
                             {std::string(kMiB, static_cast<char>('A' + i))}}}));
  }
  for (const std::string& name : Must(ListDirectory(directory_.path())))
    EXPECT_LT(std::filesystem::file_size(directory_ / name), kWrites * kMiB * 3 / 4) << name;
  database_.reset();
  database_ = Must(GetParam().open(directory_));
  EXPECT_EQ(std::ssize(Ids()), kWrites);
}

TEST_P(DatabaseContract, TextHoldsAnyBytes) {
  const Rows rows = {{1, std::string("a\0b", 3)},
                     {2, "\xFF\xC0\x80 \xED\xA0\x80 \xE2\x82"},
                     {3, "\xF4\x8F\xB8\x80"},
                     {4, "\\x00 \\"}};
  for (const Row& row : rows) Do(database_->Run("INSERT INTO t (id, name) VALUES ($1, $2)", row));
  for (const Row& row : rows)
    EXPECT_EQ(Do(database_->Run("SELECT id, name FROM t WHERE name = $1", {row[1]})), Rows{row});
}

TEST_P(DatabaseContract, TextSortsByItsBytes) {
  Do(database_->Run("ALTER TABLE t ADD COLUMN added TEXT NOT NULL DEFAULT ''"));
  Rows sorted;
  for (const char* name : {"B", "Z", "_a", "a-c", "a_a", "ab", "z", "é"}) {
    Do(database_->Run("INSERT INTO t (id, name, added) VALUES ($1, $2, $2)",
                      {-std::ssize(sorted), name}));
    sorted.push_back(Row{name});
  }
  EXPECT_EQ(Do(database_->Run("SELECT name FROM t ORDER BY name")), sorted);
  EXPECT_EQ(Do(database_->Run("SELECT added FROM t WHERE added > $1 ORDER BY added", {"Z"})),
            Rows(sorted.begin() + 2, sorted.end()));
}

TEST_P(DatabaseContract, SumsAndTruthsAreNumbers) {
  Do(database_->Transact({Insert(2), Insert(3)}));
  EXPECT_EQ(Do(database_->Run("SELECT SUM(id), MAX(parent), COUNT(*) = 2, 7 FROM t")),
            (Rows{{5, {}, 1, 7}}));
}

TEST_P(DatabaseContract, AGuardThatFindsNothingUndoesTheTransaction) {
  const Statement has_one = Guard(Reason("first"), {"SELECT 1 FROM t WHERE id = 1"});
  const auto touches = [](int64_t id) {
    return Guard(Reason("second"),
                 {"UPDATE t SET name = 'touched' WHERE id = $1 RETURNING 1", {id}});
  };
  const Result<Rows> refused = Await(database_->Transact({Insert(1), has_one, touches(9)}));
  EXPECT_THAT(refused, Fails(ErrorKind::kConflict));
  EXPECT_EQ(DetailOf(refused, "reason"), "second");
  EXPECT_EQ(DetailOf(Await(database_->Transact({has_one})), "reason"), "first");
  EXPECT_EQ(Do(database_->Transact({Insert(1), has_one, touches(1)})), Rows{});
  EXPECT_EQ(Do(database_->Run("SELECT name FROM t")), Rows{Row{"touched"}});
}

TEST_P(DatabaseContract, ThoseWhoUpdateOneRowTakeTurns) {
  Do(database_->Transact({Insert(0)}));
  std::vector<Pending<Result<Rows>>> pending;
  for (int64_t id = 1; id <= 20; ++id) {
    pending.push_back(Start(
        database_->Transact({{"UPDATE t SET name = name WHERE id = 0"},
                             Guard(Reason("full"), {"SELECT 1 WHERE (SELECT COUNT(*) FROM t) < 6"}),
                             Insert(id)})));
  }
  int winners = 0;
  for (const auto& each : pending) winners += Await(each).has_value();
  EXPECT_EQ(winners, 5);
  EXPECT_EQ(Ids().size(), 6U);
}

TEST_P(DatabaseContract, HasAClockInMicroseconds) {
  const Timestamp before = Now();
  const auto now =
      Do(One<Timestamp>(database_->Run(StrCat("SELECT ", kDatabaseNow, " + $1"), {1})));
  EXPECT_GT(now, before);
  EXPECT_LT(now, Now() + 1s);
}

std::vector<Backend> Backends() {
  std::vector<Backend> backends = {
      {"Sqlite", [](const TempDir& directory) { return OpenSqlite(directory / "state.db"); }}};
  if (HasPostgres())
    backends.push_back({"Postgres", [](const TempDir& each) { return OpenTestPostgres(each); }});
  return backends;
}
INSTANTIATE_TEST_SUITE_P(Each, DatabaseContract, testing::ValuesIn(Backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace space::db
