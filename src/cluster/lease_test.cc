#include "cluster/lease.h"

#include "db/sqlite.h"
#include "store/migrations.h"
#include "support/failing_database.h"
#include "support/loop.h"
#include "support/temp_dir.h"

namespace space::cluster {
namespace {

class LeaseTest : public testing::Test, public Loop {
 protected:
  LeaseTest() { Do(store::Migrate(database_.get())); }

  std::unique_ptr<Lease> Join(Duration length = 1h) {
    // Each Lease owns its database, so each gets a wrapper around the same one.
    auto lease =
        std::make_unique<Lease>(std::make_unique<store::FailingDatabase>(database_.get()), length);
    Do(lease->Join(directory_ / "worker-id", {}));
    return lease;
  }

  TempDir directory_;
  std::unique_ptr<db::Database> database_ = Must(db::OpenSqlite(directory_ / "state.db"));
  store::WorkerTable table_{database_.get()};
};

TEST_F(LeaseTest, ARestartKeepsTheIdUnlessItIsGone) {
  const std::unique_ptr<Lease> first = Join();
  EXPECT_TRUE(first->held());
  EXPECT_EQ(Join()->id(), first->id());
  Do(first->GiveUp());
  EXPECT_FALSE(first->held());
  const std::unique_ptr<Lease> next = Join();
  EXPECT_NE(next->id(), first->id());
  EXPECT_TRUE(next->held());
  EXPECT_EQ(Do(table_.All()).size(), 1U);
}

TEST_F(LeaseTest, RenewsUntilItFindsItselfRevoked) {
  const std::unique_ptr<Lease> lease = Join(120ms);
  const Deadline first_end = lease->lease_timer().end();
  TaskGroup keeping(executor());
  keeping.Spawn(lease->Keep([] { return store::WorkerReport{.owned = 3}; }));
  RunUntil([&] { return lease->lease_timer().end() > first_end; });
  EXPECT_EQ(Do(table_.All()).at(0).report.owned, 3);
  Do(table_.Leave(lease->id()));
  Await(keeping.Join());
  EXPECT_TRUE(lease->revoked());
  EXPECT_FALSE(lease->held());
}

}  // namespace
}  // namespace space::cluster
