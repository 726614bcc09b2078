#include "snapshot/backup.h"

#include "support/temp_dir.h"

namespace space::snapshot {
namespace {

class BackupTest : public testing::Test {
 protected:
  BackupTest() {
    Must(bucket_->Put("org/one", "1"));
    Must(bucket_->Put("org/two", "22"));
    Must(bucket_->Put("garbage/org/note", "condemned"));
  }

  std::string Make(std::string_view dump, uint64_t new_bytes) {
    Backup backup = Backup::New(place_.get());
    EXPECT_EQ(Must(backup.CopyFrom(bucket_.get())).new_bytes, new_bytes);
    Must(backup.Finish(Must(MakeSealedFile("dump", dump)).get()));
    return backup.id();
  }

  // The dump, and then each blob.
  Result<std::vector<std::string>> Restore(const std::string& id = "") {
    const TempDir empty;
    const auto bucket = Must(OpenDirectoryStore(empty.path()));
    const Fd dump = Must(MakeMemoryFile("dump"));
    TRY_ASSIGN(const Backup backup, Backup::Open(place_.get(), id));
    TRY(backup.ReadDump(dump.get()));
    TRY(backup.CopyTo(bucket.get()));
    std::vector<std::string> found = {Must(ReadFile(DescriptorPath(dump.get())))};
    TRY(bucket->Walk("", [&](const BlobInfo& blob) {
      found.push_back(StrCat(blob.name, '=', Must(bucket->Get(blob.name, kKiB))));
      return Ok();
    }));
    return found;
  }

  TempDir directory_;
  std::unique_ptr<BlobStore> bucket_ = Must(OpenDirectoryStore(directory_ / "bucket"));
  std::unique_ptr<BlobStore> place_ = Must(OpenDirectoryStore(directory_ / "place"));
};

TEST_F(BackupTest, ALaterOneCopiesOnlyWhatIsNewAndEachRestores) {
  const std::string first = Make("first", 3);
  Must(bucket_->Remove("org/one"));
  Must(bucket_->Put("org/four", "4444"));
  Make("second", 4);
  EXPECT_THAT(Must(Restore()), ElementsAre("second", "org/four=4444", "org/two=22"));
  EXPECT_THAT(Must(Restore(first)), ElementsAre("first", "org/one=1", "org/two=22"));
  EXPECT_THAT(Restore("other"), Fails(ErrorKind::kNotFound, "other"));
}

TEST_F(BackupTest, OneThatWasInterruptedDoesNotCount) {
  Must(Backup::New(place_.get()).CopyFrom(bucket_.get()));
  EXPECT_THAT(Restore(), Fails(ErrorKind::kNotFound));
  Make("first", 3);
  Must(place_->Remove(StrCat("backups/", Make("second", 0), "/contents")));
  EXPECT_EQ(Must(Restore()).front(), "first");
}

TEST_F(BackupTest, DamageIsNamed) {
  const std::string contents = StrCat("backups/", Make("first", 3), "/contents");
  Must(place_->Put("blobs/org/two", "23"));
  EXPECT_THAT(Restore(), Fails(ErrorKind::kInvalid, "blobs/org/two is damaged"));
  Must(place_->Remove("blobs/org/two"));
  EXPECT_THAT(Restore(), Fails(ErrorKind::kInvalid, "blobs/org/two is missing"));
  const std::string whole = Must(place_->Get(contents, kMiB));
  for (const std::string& text : {whole.substr(0, whole.size() - 4), std::string(),
                                  std::string("space backup 1\n00 1 ../outside\nend\n")}) {
    Must(place_->Put(contents, text));
    EXPECT_THAT(Restore(), Fails(ErrorKind::kInvalid, "contents is damaged"));
  }
}

TEST_F(BackupTest, CopyingAgainMovesOnlyWhatIsLacking) {
  EXPECT_EQ(Must(CopyBlobs(bucket_.get(), place_.get())).blobs, 3U);
  Must(place_->Remove("org/two"));
  EXPECT_EQ(Must(CopyBlobs(bucket_.get(), place_.get())).new_bytes, 2U);
  EXPECT_EQ(Must(place_->Get("org/two", kKiB)), "22");
}

}  // namespace
}  // namespace space::snapshot
