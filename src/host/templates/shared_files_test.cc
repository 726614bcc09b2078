#include "host/templates/shared_files.h"

#include <unistd.h>

#include "base/files.h"
#include "store/backup_table.h"
#include "store/saved_template_table.h"
#include "support/store_fixture.h"

namespace space::host {
namespace {

using store::SharedFileRow;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class SharedFileTableTest : public store::StoreFixture {
 protected:
  void Put(SharedFileRow row, const std::string& bytes, bool replaces = false, uint64_t at = 0) {
    snapshot::NamedFiles files;
    files["file"] = Must(MakeMemoryFile("file"));
    Must(WriteAllAt(files["file"].get(), bytes, at));
    Do(shared_files_.Put(std::move(row), std::move(files), replaces));
  }
  Result<std::string> Read(const std::string& name) {
    const SharedFileRow row = Do(shared_files_.table().Keep(name)).value();
    TRY_ASSIGN(snapshot::NamedFiles files, Await(shared_files_.Fetch(row, directory_.path())));
    return ReadFile(DescriptorPath(files["file"].get()), 64 * kMiB);
  }
  std::vector<std::string> Names() {
    std::vector<std::string> names;
    for (const SharedFileRow& row : Do(shared_files_.table().List(""))) names.push_back(row.name);
    return names;
  }
  std::vector<std::string> Blobs() {
    std::vector<std::string> names;
    Must(bucket_->Walk("parcels", [&](const snapshot::BlobInfo& blob) {
      names.push_back(blob.name);
      return Ok();
    }));
    return names;
  }
  void Collect() { Do(shared_files_.Collect(0ms, 1h)); }

  TempDir bucket_directory_;
  std::unique_ptr<snapshot::BlobStore> bucket_ =
      Must(snapshot::OpenDirectoryStore(bucket_directory_.path()));
  SharedFiles shared_files_{database_.get(), bucket_.get()};
};

TEST_F(SharedFileTableTest, AFileComesBackWithItsHolesAndIsStoredEncrypted) {
  const std::string text = "nobody else may read this";
  Put({.name = "image/a"}, text, false, 9 * kMiB);
  EXPECT_TRUE(Must(Read("image/a")) == std::string(9 * kMiB, '\0') + text);
  ASSERT_EQ(Blobs().size(), 1U);
  std::string stored = Must(bucket_->Get(Blobs().front(), kMiB));
  EXPECT_EQ(stored.find(text), std::string::npos);

  stored.back() ^= 1;
  Must(bucket_->Put(Blobs().front(), stored));
  EXPECT_EQ(DetailOf(Read("image/a"), "reason"), "snapshot_damaged");
}

TEST_F(SharedFileTableTest, TheFirstOfANameStaysUnlessItIsReplaced) {
  Put({.name = "upload/a"}, "first");
  Put({.name = "upload/a"}, "second");
  EXPECT_EQ(Must(Read("upload/a")), "first");
  Put({.name = "upload/a"}, "third", true);
  Collect();
  EXPECT_EQ(Must(Read("upload/a")), "third");
  EXPECT_EQ(Blobs().size(), 1U);
}

TEST_F(SharedFileTableTest, OneStaysWhileARowNeedsItOrWhatDoes) {
  Put({.name = "snapshot/base", .needs = {"image/root"}}, "memory");
  Put({.name = "image/root"}, "root");
  Put({.name = "image/other"}, "other");
  const SavedTemplate saved{.id = SnapshotId::New(), .org = org_, .name = "a:b", .base = "base"};
  std::vector<db::Statement> statements;
  store::SavedTemplateTable::AddReplace(saved, &statements);
  Do(database_->Transact(statements));
  Collect();
  EXPECT_EQ(Names().size(), 3U);
  Collect();
  EXPECT_THAT(Names(), UnorderedElementsAre("snapshot/base", "image/root"));

  Do(database_->Transact({store::SavedTemplateTable::Remove(saved)}));
  for (int round = 0; round < 4; ++round) Collect();
  EXPECT_THAT(Names(), IsEmpty());
  EXPECT_THAT(Blobs(), IsEmpty());
}

TEST_F(SharedFileTableTest, AUseAfterACollectorHasLookedSavesIt) {
  Put({.name = "image/a"}, "bytes");
  Collect();
  const SharedFileRow marked = Do(shared_files_.table().List("")).at(0);
  Do(database_->Transact({store::SharedFileTable::Keeping("image/a")}));
  EXPECT_FALSE(Do(shared_files_.table().Condemn(marked)));
  EXPECT_THAT(Await(database_->Transact({store::SharedFileTable::Keeping("image/b")})),
              Fails(ErrorKind::kConflict));
}

TEST_F(SharedFileTableTest, NoneGoesDuringABackup) {
  Put({.name = "image/a"}, "bytes");
  Collect();
  Do(store::BackupTable(database_.get()).Begin("backup", 1h));
  Collect();
  EXPECT_THAT(Names(), ElementsAre("image/a"));
}

TEST(SharedFilesToKeepTest, AnImageThatIsNeededKeepsOnlyItsLatestBoots) {
  std::vector<SharedFileRow> all;
  all.reserve(8);
  for (int age = 0; age < 8; ++age)
    all.push_back({.name = StrCat("snapshot/", age), .needs = {"image/app.root.erofs"}});
  EXPECT_THAT(SharedFilesToKeep(all, {.bases = {"7"}, .roots = {"app"}}),
              ElementsAre("image/app.root.erofs", "snapshot/0", "snapshot/1", "snapshot/2",
                          "snapshot/3", "snapshot/4", "snapshot/5", "snapshot/7"));
  EXPECT_THAT(SharedFilesToKeep(all, {}), ElementsAre("image/app.root.erofs"));
}

}  // namespace
}  // namespace space::host
