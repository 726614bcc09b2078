#include "store/migrations.h"

#include "db/sqlite.h"
#include "db/table.h"
#include "support/loop.h"
#include "support/temp_dir.h"

namespace space::store {
namespace {

constexpr Migration kOne = "CREATE TABLE a (x BIGINT)";
constexpr Migration kTwo = "CREATE TABLE b (x BIGINT); CREATE TABLE c (x BIGINT)";

class MigrationsTest : public testing::Test, public Loop {
 protected:
  std::vector<std::string> Tables(const std::string& condition = "TRUE") {
    return Do(db::All<std::string>(
        database_->Run("SELECT name FROM sqlite_schema s WHERE type = 'table' AND " + condition +
                       " ORDER BY name")));
  }

  TempDir directory_;
  std::unique_ptr<db::Database> database_ = Must(db::OpenSqlite(directory_ / "state.db"));
};

TEST_F(MigrationsTest, AppliesEachOnlyOnce) {
  Do(Migrate(database_.get(), {kOne}));
  Do(Migrate(database_.get(), {kOne, kTwo}));
  Do(Migrate(database_.get(), {kOne, kTwo}));
  EXPECT_THAT(Tables(), ElementsAre("a", "b", "c", "migrations"));
}

TEST_F(MigrationsTest, AFailingOneLeavesNothingAndCanBeTriedAgain) {
  EXPECT_THAT(Await(Migrate(database_.get(), {kOne, "CREATE TABLE b (x BIGINT); nonsense"})),
              Fails(ErrorKind::kInternal, "migrating to version 2"));
  EXPECT_THAT(Tables(), ElementsAre("a", "migrations"));
  Do(Migrate(database_.get(), {kOne, kTwo}));
  EXPECT_THAT(Tables(), ElementsAre("a", "b", "c", "migrations"));
}

TEST_F(MigrationsTest, RefusesANewerDatabase) {
  Do(Migrate(database_.get(), {kOne, kTwo}));
  EXPECT_THAT(Await(Migrate(database_.get(), {kOne})),
              Fails(ErrorKind::kUnsupported, "at version 2"));
}

TEST_F(MigrationsTest, EveryRecordBelongsToAnOrganisationOrToTheCluster) {
  Do(Migrate(database_.get()));
  EXPECT_THAT(Tables("NOT EXISTS (SELECT 1 FROM pragma_table_info(s.name) c "
                     "WHERE c.name = 'org_id' AND c.\"notnull\")"),
              ElementsAre("backups", "breaking_migrations", "chores", "migrations", "orgs",
                          "parcels", "workers"));
}

}  // namespace
}  // namespace space::store
