#include "snapshot/cached_store.h"

#include "support/temp_dir.h"

namespace space::snapshot {
namespace {

class CachedStoreTest : public testing::Test {
 protected:
  CachedStoreTest() {
    for (const char* name : {"a", "b", "c", "d"}) Must(origin_->Put(name, BytesOf(name)));
    Reopen();
  }

  static std::string BytesOf(const std::string& name) { return std::string(1000, name[0]); }
  // With room for three.
  void Reopen() {
    cache_.reset();
    cache_ = Must(OpenCachedStore(origin_.get(), {directory_ / "cache", 3500}));
  }
  // Those of them that had to be fetched.
  std::string Read(std::string_view names) {
    std::string fetched;
    for (const char each : names) {
      const std::string name(1, each);
      const uint64_t before = cache_->Counters().fetches;
      EXPECT_EQ(Must(cache_->Get(name, kMiB)), BytesOf(name));
      if (cache_->Counters().fetches > before) fetched += each;
    }
    return fetched;
  }

  TempDir directory_;
  std::unique_ptr<BlobStore> origin_ = Must(OpenDirectoryStore(directory_ / "origin"));
  std::unique_ptr<CachedStore> cache_;
};

TEST_F(CachedStoreTest, KeepsWhatWasUsedLastWithinItsLimit) {
  EXPECT_EQ(Read("abcad"), "abcd");
  EXPECT_EQ(Read("cad"), "");
  EXPECT_FALSE(Exists(directory_ / "cache/b"));
  EXPECT_EQ(cache_->Counters().evictions, 1U);
  Reopen();
  EXPECT_EQ(Read("cadb"), "b");
  EXPECT_LE(cache_->Counters().held_bytes, 3500U);
}

TEST_F(CachedStoreTest, NeverTakesAPartForTheWhole) {
  EXPECT_EQ(Must(cache_->Get("a", 2)), "aa");
  EXPECT_EQ(Read("ab"), "ab");
  Must(WriteFile(directory_ / "cache/a", std::string(1008, '\0')));
  Reopen();
  EXPECT_EQ(Must(cache_->Get("a", 2)), "aa");
  EXPECT_EQ(Read("ab"), "a");
}

TEST_F(CachedStoreTest, OneThatIsTooLargeForItStillGetsThrough) {
  const std::string large(5000, 'x');
  Must(cache_->Put("large", large));
  Must(cache_->Persist({"large"}));
  EXPECT_EQ(Must(cache_->Get("large", kMiB)), large);
  EXPECT_EQ(cache_->Counters().held_bytes, 0U);
}

TEST_F(CachedStoreTest, PersistPutsBackWhatTheOriginHasLost) {
  Read("a");
  for (const char* name : {"a", "b"}) Must(origin_->Remove(name));
  Must(cache_->Persist({"a"}));
  EXPECT_EQ(Must(origin_->Get("a", kMiB)), BytesOf("a"));
  EXPECT_THAT(cache_->Persist({"b"}), Fails(ErrorKind::kUnavailable));
}

TEST_F(CachedStoreTest, NothingIsPersistedWhileTheOriginFails) {
  Must(WriteFile(directory_ / "origin/folder", "in the way"));
  Must(cache_->Put("folder/e", "bytes"));
  EXPECT_FALSE(cache_->Persist({"folder/e"}));
  Must(origin_->Remove("folder"));
  Must(cache_->Persist({"folder/e"}));
  EXPECT_EQ(Must(origin_->Get("folder/e", kMiB)), "bytes");
}

}  // namespace
}  // namespace space::snapshot
