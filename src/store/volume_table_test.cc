#include "store/volume_table.h"

#include "store/checkpoint_table.h"
#include "store/sandbox_table.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class VolumeTableTest : public StoreFixture {
 protected:
  Volume volume_{VolumeId::New(), org_, "data", 256, Now()};
  VolumeTable table_{database_.get()};
};

TEST_F(VolumeTableTest, OnlyTheLatestManifestIsKeptFromTheCollector) {
  CheckpointTable checkpoints(database_.get());
  Do(table_.Add(volume_));
  EXPECT_TRUE(Do(checkpoints.Roots(org_)).empty());
  for (const char* manifest : {"first", "second"}) {
    const Volume before = volume_;
    volume_.manifest = manifest;
    volume_.stored_generation = ++volume_.generation;
    volume_.clean = true;
    Do(table_.Replace(before, volume_));
  }
  EXPECT_EQ(Do(checkpoints.Roots(org_)), std::vector<std::string>{"second"});
  const Volume stored = Do(table_.Locate(volume_.id)).value();
  EXPECT_EQ(stored.size_mib, 256U);
  EXPECT_EQ(stored.generation, 3);
  EXPECT_EQ(stored.stored_generation, 3);
  EXPECT_TRUE(stored.clean);

  Do(table_.Remove(volume_));
  EXPECT_TRUE(Do(checkpoints.Roots(org_)).empty());
}

TEST_F(VolumeTableTest, ASandboxRemembersItsMounts) {
  Sandbox sandbox{.id = SandboxId::New(), .org = org_};
  sandbox.spec.volumes = {{"data", "/a", true, volume_.id}, {"more", "/b", false, VolumeId::New()}};
  SandboxTable sandboxes(database_.get());
  const Change change{.created = {sandbox}};
  Do(sandboxes.Apply(&change));
  const std::vector<VolumeMount> mounts = Do(sandboxes.Find(org_, sandbox.id)).value().spec.volumes;
  ASSERT_EQ(mounts.size(), 2U);
  EXPECT_EQ(mounts[0].volume.str(), volume_.id.str());
  EXPECT_TRUE(mounts[0].read_only);
  EXPECT_EQ(mounts[1].path, "/b");
  EXPECT_FALSE(mounts[1].read_only);
}

}  // namespace
}  // namespace space::store
