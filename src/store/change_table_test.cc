// Also the other writes on which two workers can race.
#include "store/change_table.h"

#include "store/build_table.h"
#include "store/data_key_table.h"
#include "store/secret_table.h"
#include "store/worker_table.h"
#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class ChangeTableTest : public StoreFixture {};

TEST_F(ChangeTableTest, AChangeThatWasPlannedOnOldTagsIsRefused) {
  ChangeTable changes(database_.get(), ChangeTable::kTemplates);
  const auto change = [&](int64_t seen) {
    return Await(
        database_->Transact({ChangeTable::CountingFrom(seen, org_, ChangeTable::kTemplates)}));
  };
  Must(change(0));
  EXPECT_EQ(DetailOf(change(0), "reason"), ChangeTable::kOvertaken.code);
  Must(change(1));
  EXPECT_EQ(Do(changes.Of(org_)), 2);
  EXPECT_EQ(Do(changes.Of(other_org_)), 0);
  EXPECT_TRUE(Do(changes.Recent(1h)) == (ChangeTable::Counts{{org_, 2}}));
}

TEST_F(ChangeTableTest, ASecretIsReplacedOnlyAsItWasReadAndEachChangeCounts) {
  SecretTable secrets(database_.get());
  const Secret first{.org = org_, .name = "TOKEN", .version = 1, .updated_at = FromMicros(1)};
  const Secret second{.org = org_, .name = "TOKEN", .version = 2, .updated_at = FromMicros(2)};
  Do(secrets.Save(first, Timestamp()));
  EXPECT_EQ(DetailOf(Await(secrets.Save(second, Timestamp())), "reason"),
            ChangeTable::kOvertaken.code);
  Do(secrets.Save(second, first.updated_at));
  EXPECT_TRUE(Do(secrets.Remove(org_, "TOKEN")));
  EXPECT_THAT(Await(secrets.Save(second, second.updated_at)), Fails(ErrorKind::kConflict));
  ChangeTable changes(database_.get(), ChangeTable::kSecrets);
  EXPECT_EQ(Do(changes.Of(org_)), 3);
}

TEST_F(ChangeTableTest, EachChangeOfASecretIsFlushed) {
  FailingDatabase database(database_.get());
  SecretTable secrets(&database);
  Do(secrets.Save({.org = org_, .name = "TOKEN", .version = 1}, Timestamp()));
  EXPECT_TRUE(database.persisted);
  Do(secrets.Remove(org_, "TOKEN"));
  EXPECT_TRUE(database.persisted);
}

TEST_F(ChangeTableTest, AChangeOfASecretThatIsNotFlushedIsNotAcknowledged) {
  FailingDatabase database(database_.get());
  database.flushes_fail = true;
  SecretTable secrets(&database);
  const Result<> saved = Await(secrets.Save({.org = org_, .name = "TOKEN"}, Timestamp()));
  EXPECT_THAT(saved, Fails(ErrorKind::kUnavailable, "the disk has failed"));
  EXPECT_EQ(DetailOf(saved, "reason"), db::kOutcomeUnknown.code);
  EXPECT_EQ(DetailOf(Await(secrets.Remove(org_, "TOKEN")), "reason"), db::kOutcomeUnknown.code);
}

TEST_F(ChangeTableTest, AnOrganisationsFirstDataKeyStays) {
  DataKeyTable keys(database_.get());
  Do(keys.Add(org_, {"first", Now()}));
  Do(keys.Add(org_, {"second", Now()}));
  EXPECT_EQ(Do(keys.Find(org_)).value().text, "first");
}

TEST_F(ChangeTableTest, ABuildIsItsWorkersUntilThatIsGone) {
  BuildTable builds(database_.get());
  WorkerTable workers(database_.get());
  Do(workers.Register("a", {}, 1h));
  const Build build{.id = BuildId::New(), .org = org_, .owner = "a"};
  Do(builds.Save(build));
  EXPECT_THAT(Await(builds.Save({.id = build.id, .org = org_, .owner = "b"})),
              Fails(ErrorKind::kConflict));
  EXPECT_TRUE(Do(builds.Abandoned()).empty());
  Do(workers.Leave("a"));
  EXPECT_EQ(Do(builds.Abandoned()).size(), 1U);
  EXPECT_THAT(Await(builds.Save(build)), Fails(ErrorKind::kConflict));
}

}  // namespace
}  // namespace space::store
