#include "store/key_table.h"

#include "base/crypto.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class KeyTableTest : public StoreFixture {
 protected:
  KeyTable keys_{database_.get()};
};

TEST_F(KeyTableTest, OnlyAHashReachesTheDisk) {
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

TEST_F(KeyTableTest, AKeyHasOneOwner) {
  EXPECT_THAT(Await(keys_.SetKey("theirs", "copy", "key of ours")), Fails(ErrorKind::kConflict));
  EXPECT_EQ(Do(keys_.FindOwner("key of ours")), org_);
}

}  // namespace
}  // namespace space::store
