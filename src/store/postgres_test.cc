// What is beyond the contract of Database: other processes, and a server that fails.
#include "db/postgres.h"

#include <random>

#include "base/subprocess.h"
#include "db/sqlite.h"
#include "store/backup_table.h"
#include "store/import.h"
#include "store/migrations.h"
#include "support/loop.h"
#include "support/stores.h"

namespace space::store {
namespace {

class PostgresTest : public testing::Test, public Loop {
 protected:
  void SetUp() override {
    if (!HasPostgres()) GTEST_SKIP() << "it needs scripts/with-stores";
    database_ = Must(OpenTestPostgres(directory_));
    Do(database_->Run("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT NOT NULL DEFAULT 0)"));
  }

  db::Rows All() { return Do(database_->Run("SELECT id, n FROM t ORDER BY id")); }

  const db::Statement insert_ = {"INSERT INTO t (id) VALUES (1), (2)"};
  TempDir directory_;
  std::unique_ptr<db::Database> database_;
};

TEST_F(PostgresTest, TheTablesPassTheirOwnTests) {
  const int pid =
      Must(StartSubprocess({"env", "SPACE_TEST_FIXTURE_ON_POSTGRES=1", Must(OwnExecutable()),
                            "--gtest_brief=1", "--gtest_filter=*TableTest.*"},
                           {}));
  EXPECT_THAT(WaitForSubprocess(pid), IsOk());
}

TEST_F(PostgresTest, AFailingMigrationLeavesNothing) {
  constexpr Migration kSound = "CREATE TABLE a (x BIGINT)";
  EXPECT_THAT(Await(Migrate(database_.get(), {kSound, "CREATE TABLE b (x BIGINT); nonsense"})),
              Fails(ErrorKind::kInternal, "migrating to version 2"));
  Do(Migrate(database_.get(), {kSound, "CREATE TABLE b (y BIGINT)"}));
  EXPECT_EQ(Do(database_->Run("SELECT x, y FROM a, b")), db::Rows{});
}

TEST_F(PostgresTest, AWriteWhoseAnswerIsLostIsNotSentAgain) {
  // A sequence is not rolled back, so it counts the tries.
  Do(database_->Run("CREATE SEQUENCE tries"));
  const Result<db::Rows> lost = Await(database_->Transact(
      {{"SELECT nextval('tries')"}, insert_, {"SELECT pg_terminate_backend(pg_backend_pid())"}}));
  EXPECT_THAT(lost, Fails(ErrorKind::kUnavailable));
  EXPECT_EQ(DetailOf(lost, "reason"), db::kOutcomeUnknown.code);
  EXPECT_EQ(Do(database_->Run("SELECT nextval('tries')")), db::Rows{db::Row{2}});
}

TEST_F(PostgresTest, AReadWhoseAnswerIsLostIsSentAgain) {
  Do(database_->Run("CREATE SEQUENCE tries"));
  EXPECT_EQ(Do(database_->Transact({{"SELECT CASE WHEN nextval('tries') = 1 "
                                     "THEN pg_terminate_backend(pg_backend_pid()) END"},
                                    {"SELECT currval('tries')"}})),
            db::Rows{db::Row{2}});
}

TEST_F(PostgresTest, BothSidesOfADeadlockAreDoneOnce) {
  Do(database_->Transact({insert_}));
  const auto both = [this](int64_t first, int64_t second) {
    const std::string bump = "UPDATE t SET n = n + 1 WHERE id = $1";
    return Start(database_->Transact({{.sql = bump, .parameters = {first}, .timeout = 15s},
                                      {"SELECT 1 FROM pg_sleep(0.3)"},
                                      {bump, {second}}}));
  };
  const auto one = both(1, 2);
  const auto other = both(2, 1);
  EXPECT_THAT(Await(one), IsOk());
  EXPECT_THAT(Await(other), IsOk());
  EXPECT_EQ(All(), (db::Rows{{1, 2}, {2, 2}}));
}

TEST_F(PostgresTest, ASlowTransactionIsUndone) {
  const auto hasty = Must(OpenTestPostgres(directory_, {.time_limit = 500ms}));
  EXPECT_THAT(Await(hasty->Transact({insert_, {"SELECT pg_sleep(600)"}})),
              Fails(ErrorKind::kUnavailable));
  Do(database_->Transact({insert_}));
  EXPECT_EQ(All().size(), 2U);
}

TEST_F(PostgresTest, TheServerEndsASlowRead) {
  const auto hasty = Must(OpenTestPostgres(directory_, {.time_limit = 2s}));
  EXPECT_THAT(Await(hasty->Run("SELECT pg_sleep(600)")),
              Fails(ErrorKind::kUnavailable, "statement timeout"));
}

TEST_F(PostgresTest, AStatementThatCouldNotBePreparedIsPreparedLater) {
  const auto one = Must(OpenTestPostgres(directory_, {.connections = 1}));
  const db::Statement count = {"SELECT COUNT(*) FROM later"};
  for (int tries = 0; tries < 3; ++tries) {
    EXPECT_THAT(Await(one->Transact({count, insert_})), Fails(ErrorKind::kInternal, "later"));
  }
  Do(one->Run("CREATE TABLE later (id BIGINT)"));
  EXPECT_EQ(Do(one->Transact({insert_, count})), db::Rows{db::Row{0}});
  EXPECT_THAT(Await(one->Transact({insert_, count})), Fails(ErrorKind::kConflict));
  EXPECT_EQ(
      Do(one->Run("SELECT COUNT(*) FROM pg_prepared_statements WHERE statement = $1", {count.sql})),
      db::Rows{db::Row{1}});
}

TEST_F(PostgresTest, WithNoServerNothingIsInDoubt) {
  const auto absent = Must(db::OpenPostgres({"host=" + directory_.path(), 1, 100ms}));
  const Result<db::Rows> failed = Await(absent->Transact({insert_}));
  ASSERT_THAT(failed, Fails(ErrorKind::kUnavailable));
  EXPECT_FALSE(failed.error().Is(db::kOutcomeUnknown));
}

TEST_F(PostgresTest, ProcessesMayMigrateTogether) {
  std::vector<Pending<Result<>>> pending(4);
  for (auto& each : pending) each = Start(Migrate(database_.get()));
  for (const auto& each : pending) EXPECT_THAT(Await(each), IsOk());
  EXPECT_EQ(Do(database_->Run("SELECT 1 FROM migrations")).size(), Migrations().size());
}

TEST_F(PostgresTest, AnOlderReleaseRunsOnUntilAMigrationBreaksIt) {
  std::vector<Migration> newer = Migrations();
  newer.emplace_back("ALTER TABLE orgs ADD COLUMN later TEXT NOT NULL DEFAULT ''");
  Do(Migrate(database_.get(), newer));
  EXPECT_THAT(Await(Migrate(database_.get())), IsOk());
  newer.emplace_back("INSERT INTO breaking_migrations SELECT MAX(version) FROM migrations");
  Do(Migrate(database_.get(), newer));
  EXPECT_THAT(Await(Migrate(database_.get())), Fails(ErrorKind::kUnsupported, "newer release"));
}

TEST_F(PostgresTest, ABackupThatHasLapsedStaysSo) {
  Do(Migrate(database_.get()));
  BackupTable backups(database_.get());
  Do(backups.Begin("lapsed", -1s));
  EXPECT_THAT(Await(backups.Renew("lapsed", 1h)), Fails(ErrorKind::kConflict));
  EXPECT_FALSE(Do(backups.AnyUnderWay()));
  Do(backups.Begin("live", 1h));
  Do(backups.Renew("live", 1h));
  EXPECT_TRUE(Do(backups.AnyUnderWay()));
  Do(backups.End("live"));
  EXPECT_FALSE(Do(backups.AnyUnderWay()));
}

TEST_F(PostgresTest, AnImportIsServedOnlyWhenWholeAndNeverOverwrites) {
  const auto local = Must(db::OpenSqlite(directory_ / "state.db"));
  Do(Migrate(local.get()));
  Do(local->Run(
      "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1200) "
      "INSERT INTO orgs (id, name, created_at) SELECT 'org_' || i, 'name ' || i, i FROM n"));
  Do(local->Run("INSERT INTO data_keys (org_id, wrapped, updated_at) VALUES ('org_7', $1, 0)",
                {std::string("\0\xFF", 2)}));
  for (const char* gone : {"org_1", "org_2"}) {
    Do(local->Run("DELETE FROM orgs WHERE id = $1", {gone}));
    Do(BeginImport(database_.get()));
    EXPECT_GT(Do(CopyRows(local.get(), database_.get())), 1000);
    EXPECT_THAT(Await(Migrate(database_.get())), Fails(ErrorKind::kUnsupported, "space migrate"));
  }
  Do(FinishImport(database_.get()));
  EXPECT_THAT(Await(BeginImport(database_.get())), Fails(ErrorKind::kConflict, "in use"));
  Do(Migrate(database_.get()));
  for (const char* select : {"SELECT * FROM orgs ORDER BY id", "SELECT * FROM data_keys"})
    EXPECT_EQ(Do(database_->Run(select)), Do(local->Run(select)));
}

// Through PgBouncer in transaction mode. The parameter is the variable that has its URL.
class PoolerTest : public testing::TestWithParam<const char*>, public Loop {
 protected:
  void SetUp() override {
    if (std::getenv(GetParam()) == nullptr) GTEST_SKIP() << "it needs scripts/with-stores";
    database_ = Connect();
    Do(database_->Run(StrCat("CREATE TABLE ", table_, " AS SELECT 0::BIGINT AS n")));
  }

  std::unique_ptr<db::Database> Connect() {
    return Must(db::OpenPostgres({std::getenv(GetParam()), 1}));
  }
  // A guard, and then a write whose text differs by `kind`.
  std::vector<db::Statement> Bump(bool passes, uint64_t kind = 0) const {
    return {db::Guard(Reason("refused"), {"SELECT 1 WHERE $1 = 1", {int64_t{passes}}}),
            {StrCat("UPDATE ", table_, " SET n = n + 1 WHERE ", kind, " >= 0")}};
  }
  db::Rows Count() { return Do(database_->Run("SELECT n FROM " + table_)); }

  const std::string table_ = "t_" + ToHex(RandomBytes(8));
  std::unique_ptr<db::Database> database_;
};

TEST_P(PoolerTest, AWriteSucceedsAfterAFailedGuardHasSkippedItsPreparation) {
  Do(database_->Transact(Bump(true)));
  EXPECT_EQ(DetailOf(Await(database_->Transact(Bump(false))), "reason"), "refused");
  Do(database_->Transact(Bump(true)));
  EXPECT_EQ(Count(), db::Rows{db::Row{2}});
}

TEST_P(PoolerTest, ClientsThatShareSessionsHaveEachWriteDoneOnce) {
  std::vector<std::unique_ptr<db::Database>> clients(4);
  for (auto& each : clients) each = Connect();
  std::minstd_rand random(1);
  int64_t written = 0;
  for (int round = 0; round < 100; ++round) {
    std::vector<std::pair<bool, Pending<Result<db::Rows>>>> pending;
    for (const auto& client : clients) {
      const bool passes = random() % 2 == 0;
      pending.emplace_back(passes, Start(client->Transact(Bump(passes, random() % 20))));
      written += passes ? 1 : 0;
    }
    for (const auto& [passes, each] : pending) {
      const Result<db::Rows> outcome = Await(each);
      EXPECT_TRUE(passes ? outcome.has_value() : DetailOf(outcome, "reason") == "refused")
          << (outcome ? "it passed" : outcome.error().message);
    }
  }
  EXPECT_EQ(Count(), db::Rows{db::Row{written}});
}

INSTANTIATE_TEST_SUITE_P(PgBouncer, PoolerTest,
                         testing::Values("SPACE_TEST_POOLER_URL", "SPACE_TEST_PLAIN_POOLER_URL"));

}  // namespace
}  // namespace space::store
