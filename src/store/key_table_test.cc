#include "store/key_table.h"

#include "base/crypto.h"
#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class KeyTableTest : public StoreFixture {
 protected:
  KeyTable keys_{database_.get()};
};

// It reads SQLite's files, so it has a name that does not run on PostgreSQL.
using KeysAtRestTest = KeyTableTest;

TEST_F(KeysAtRestTest, OnlyAHashReachesTheDisk) {
  Do(keys_.SetKey("ours", "ci", "very-secret"));
  std::string disk;
  for (const std::string& name : Must(ListDirectory(directory_.path()))) {
    disk += Must(ReadFile(directory_ / name, 64 * kMiB));
  }
  const std::string hash = ToHex(Sha256("very-secret"));
  EXPECT_NE(disk.find(hash), std::string::npos);
  EXPECT_EQ(disk.find("very-secret"), std::string::npos);
  EXPECT_EQ(Do(keys_.FindOwner(hash)), std::nullopt);
}

TEST_F(KeyTableTest, ANewKeyReplacesOnlyTheOneOfItsName) {
  Do(keys_.SetKey("ours", "ci", "ci key"));
  Do(keys_.SetKey("ours", "default", "new"));
  Do(keys_.SetKey("ours", "default", "new"));
  EXPECT_EQ(Do(keys_.FindOwner("key of ours")), std::nullopt);
  EXPECT_EQ(Do(keys_.FindOwner("new")), org_);
  EXPECT_EQ(Do(keys_.FindOwner("ci key")), org_);
  EXPECT_EQ(Do(keys_.FindOwner("key of theirs")), other_org_);
}

TEST_F(KeyTableTest, AReplacedKeyEndsAtOnceHereAndSoonElsewhere) {
  KeyTable here(database_.get(), 1h);
  KeyTable remembering(database_.get(), 1h);
  KeyTable forgetting(database_.get(), 1ms);
  for (KeyTable* each : {&here, &remembering, &forgetting}) {
    EXPECT_EQ(Do(each->FindOwner("key of ours")), org_);
    EXPECT_EQ(Do(each->FindOwner("new")), std::nullopt);
  }
  Do(here.SetKey("ours", "default", "new"));
  Await(Sleep(2ms));
  EXPECT_EQ(Do(here.FindOwner("key of ours")), std::nullopt);
  EXPECT_EQ(Do(forgetting.FindOwner("key of ours")), std::nullopt);
  EXPECT_EQ(Do(remembering.FindOwner("key of ours")), org_);
  EXPECT_EQ(Do(remembering.FindOwner("new")), org_);
}

TEST_F(KeyTableTest, AKeyKeepsItsRoleAndExpiryUntilItsOwnOrganisationRemovesIt) {
  Do(keys_.AddKey(org_, {"ci", Role::kOperator, FromMicros(1), FromMicros(2)}, "text"));
  EXPECT_THAT(Await(keys_.AddKey(org_, {"ci"}, "other")), Fails(ErrorKind::kConflict, "exists"));
  Do(keys_.SetDisabled(org_, true));
  const Principal found = Do(keys_.Find("text")).value_or(Principal());
  EXPECT_EQ(found.org.name, "ours");
  EXPECT_TRUE(found.org.disabled);
  EXPECT_EQ(found.key.role, Role::kOperator);
  EXPECT_EQ(found.key.expires_at, FromMicros(2));
  EXPECT_EQ(Do(keys_.ListKeys(org_, "", 9)).size(), 2U);
  EXPECT_EQ(Do(keys_.ListKeys(org_, "ci", 9)).at(0).name, "default");

  EXPECT_THAT(Await(keys_.RemoveKey(other_org_, "ci", Role::kOperator)),
              Fails(ErrorKind::kNotFound));
  EXPECT_THAT(Await(keys_.RemoveKey(org_, "ci", Role::kAdmin)), Fails(ErrorKind::kForbidden));
  Do(keys_.RemoveKey(org_, "ci", Role::kOperator));
  EXPECT_EQ(Do(keys_.FindOwner("text")), std::nullopt);
}

TEST_F(KeyTableTest, OnlyAKeyThatWasLastSeenValidOutlastsAnOutage) {
  FailingDatabase failing(database_.get());
  KeyTable keys(&failing, 0ms);
  EXPECT_EQ(Do(keys.FindOwner("key of ours")), org_);
  EXPECT_EQ(Do(keys.FindOwner("key of theirs")), other_org_);
  Do(keys_.RemoveKey(other_org_, "default", Role::kAdmin));
  EXPECT_EQ(Do(keys.FindOwner("key of theirs")), std::nullopt);

  failing.down = true;
  EXPECT_EQ(Do(keys.FindOwner("key of ours")), org_);
  EXPECT_THAT(Await(keys.FindOwner("key of theirs")), Fails(ErrorKind::kUnavailable));
  const int calls = failing.calls;
  EXPECT_EQ(Do(keys.FindOwner("key of ours")), org_);
  EXPECT_EQ(failing.calls, calls);
}

TEST_F(KeyTableTest, AKeyHasOneOwner) {
  EXPECT_THAT(Await(keys_.SetKey("theirs", "copy", "key of ours")), Fails(ErrorKind::kConflict));
  EXPECT_EQ(Do(keys_.FindOwner("key of ours")), org_);
}

}  // namespace
}  // namespace space::store
