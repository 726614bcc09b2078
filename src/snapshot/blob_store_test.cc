// The contract of BlobStore. Every implementation is listed at the end of this file.
#include "snapshot/blob_store.h"

#include <sys/stat.h>

#include "base/crypto.h"
#include "base/id.h"
#include "snapshot/cached_store.h"
#include "snapshot/parallel.h"
#include "snapshot/s3_store.h"
#include "support/temp_dir.h"

namespace space::snapshot {
namespace {

using testing::UnorderedElementsAreArray;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool HasS3() { return !Variable("SPACE_TEST_S3_URL").empty(); }

// A new prefix in the bucket that scripts/with-stores starts, with the smallest pages and parts.
S3Settings NewBucket() {
  std::map<std::string, std::string> variables = {
      {"AWS_ENDPOINT_URL", Variable("SPACE_TEST_S3_URL")},
      {"AWS_ACCESS_KEY_ID", Variable("SPACE_TEST_S3_KEY_ID")},
      {"AWS_SECRET_ACCESS_KEY", Variable("SPACE_TEST_S3_SECRET")}};
  S3Settings settings =
      Must(ReadS3Settings(StrCat("s3://", Variable("SPACE_TEST_S3_BUCKET"), '/', NewUuid()),
                          [&variables](const char* name) { return variables[name]; }));
  settings.page_size = 3;
  settings.part_bytes = 5 * kMiB;
  return settings;
}

struct Backend {
  const char* name;
  bool is_s3;
  bool is_cached;
};
void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

class BlobStoreContract : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    if (GetParam().is_s3 && !HasS3()) GTEST_SKIP() << "it needs scripts/with-stores";
    origin_ = GetParam().is_s3 ? OpenS3Store(NewBucket())
                               : Must(OpenDirectoryStore(directory_ / "origin"));
    if (GetParam().is_cached) cache_ = Must(OpenCachedStore(origin_.get(), {directory_ / "cache"}));
    store_ = cache_ ? cache_.get() : origin_.get();
  }

  void Store(const std::string& name, std::string_view bytes = "x") {
    Must(store_->Put(name, bytes));
    Must(store_->Persist({name}));
  }

  std::vector<std::string> NamesUnder(const std::string& folder) {
    std::vector<std::string> names;
    Must(store_->Walk(folder, [&names](const BlobInfo& blob) {
      names.push_back(blob.name);
      return Ok();
    }));
    return names;
  }

  TempDir directory_;
  std::unique_ptr<BlobStore> origin_;
  std::unique_ptr<BlobStore> cache_;
  BlobStore* store_ = nullptr;
};

TEST_P(BlobStoreContract, BytesComeBackAsFarAsTheLimit) {
  for (const size_t size : {size_t{0}, size_t{1}, 2 * kMiB + 3}) {
    const std::string name = StrCat("a/b-c_d.", size);
    const std::string bytes = RandomBytes(size);
    Store(name, bytes);
    for (const size_t limit : {size_t{0}, size_t{1}, size_t{100}, size, size + 1, SIZE_MAX})
      EXPECT_TRUE(Must(store_->Get(name, limit)) == bytes.substr(0, limit)) << size << ' ' << limit;
    EXPECT_TRUE(Must(origin_->Get(name, SIZE_MAX)) == bytes);
    const BlobInfo blob = Must(store_->Stat(name));
    EXPECT_EQ(blob.name, name);
    EXPECT_EQ(blob.size, size);
    EXPECT_LT(std::chrono::abs(Now() - blob.stored_at), 10min);
  }
}

TEST_P(BlobStoreContract, OneThatIsMissingIsNotFound) {
  Store("a/kept");
  Store("a/gone");
  Must(store_->Remove("a/gone"));
  const Fd file = Must(MakeMemoryFile("copy"));
  for (const char* name : {"a/gone", "never/there"}) {
    EXPECT_THAT(store_->Get(name, 10), Fails(ErrorKind::kNotFound));
    EXPECT_THAT(store_->Stat(name), Fails(ErrorKind::kNotFound));
    EXPECT_THAT(store_->GetFile(name, file.get()), Fails(ErrorKind::kNotFound));
    EXPECT_THAT(store_->Remove(name), IsOk());
  }
  EXPECT_THAT(NamesUnder(""), UnorderedElementsAre("a/kept"));
}

TEST_P(BlobStoreContract, ASecondPutRepairsOne) {
  Store("a", "damaged");
  Store("a", "whole");
  EXPECT_EQ(Must(store_->Get("a", 100)), "whole");
  EXPECT_EQ(Must(origin_->Get("a", 100)), "whole");
}

TEST_P(BlobStoreContract, ListingsAreWholeHoweverManyPagesTheyTake) {
  std::vector<std::string> names;
  std::vector<std::string> parts;
  for (int i = 0; i < 4; ++i) {
    parts.insert(parts.end(), {StrCat("blob", i), StrCat("folder", i)});
    names.insert(names.end(),
                 {StrCat("a/blob", i), StrCat("a/folder", i, "/x"), StrCat("a/folder", i, "/y")});
  }
  Must(InParallel(names.size(), 4, [&](size_t i) { return store_->Put(names[i], names[i]); }));
  Must(store_->Persist(names));
  Store("ab/neighbour");
  EXPECT_THAT(Must(store_->List("a")), UnorderedElementsAreArray(parts));
  EXPECT_THAT(Must(store_->List("")), UnorderedElementsAre("a", "ab"));
  EXPECT_THAT(Must(store_->List("none")), IsEmpty());
  EXPECT_THAT(NamesUnder("a"), UnorderedElementsAreArray(names));
  EXPECT_THAT(NamesUnder("none"), IsEmpty());

  Must(store_->Walk("a", [this](const BlobInfo& blob) {
    EXPECT_EQ(blob.size, blob.name.size());
    return store_->Remove(blob.name);
  }));
  EXPECT_THAT(NamesUnder(""), UnorderedElementsAre("ab/neighbour"));
  const auto refuse = [](const BlobInfo&) -> Result<> { return Error{ErrorKind::kTimeout}; };
  EXPECT_THAT(store_->Walk("", refuse), Fails(ErrorKind::kTimeout));
}

TEST_P(BlobStoreContract, AFileOfSeveralPartsComesBackWithHoles) {
  const std::string bytes = RandomBytes(9000) + std::string(10 * kMiB, '\0') + RandomBytes(77);
  Must(store_->PutFile("file", Must(MakeSealedFile("original", bytes)).get()));
  const Fd copy = Must(MakeMemoryFile("copy"));
  Must(store_->GetFile("file", copy.get()));
  EXPECT_TRUE(Must(ReadFile(DescriptorPath(copy.get()), 20 * kMiB)) == bytes);
  struct stat status{};
  ASSERT_EQ(fstat(copy.get(), &status), 0);
  EXPECT_LT(static_cast<uint64_t>(status.st_blocks) * 512, 5 * kMiB);
}

TEST(RealS3, AWrongSecretIsNeverTakenForAMissingBlob) {
  if (!HasS3()) GTEST_SKIP() << "it needs scripts/with-stores";
  S3Settings settings = NewBucket();
  settings.credentials.secret = "wrong";
  const auto store = OpenS3Store(settings);
  EXPECT_THAT(store->Put("a", "x"), Fails(ErrorKind::kInternal, "AWS_"));
  EXPECT_THAT(store->Stat("a"), Fails(ErrorKind::kInternal, "AWS_"));
  EXPECT_THAT(store->List(""), Fails(ErrorKind::kInternal, "AWS_"));
}

const Backend kBackends[] = {{"Directory", false, false},
                             {"CachedDirectory", false, true},
                             {"S3", true, false},
                             {"CachedS3", true, true}};
INSTANTIATE_TEST_SUITE_P(Each, BlobStoreContract, testing::ValuesIn(kBackends),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace space::snapshot
