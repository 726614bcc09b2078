#include "sandbox/volumes/slots.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace space::sandbox {
namespace {

bool Accepts(std::vector<VolumeMount> mounts) { return CheckMounts(&mounts).has_value(); }

TEST(VolumePlan, NamesCannotPassForIdsOrPaths) {
  EXPECT_TRUE(CheckVolumeName("My_data-1").has_value());
  for (const std::string& name : std::vector<std::string>{
           "", "a/b", "..", "a b", std::string(129, 'a'), VolumeId::New().str()})
    EXPECT_FALSE(CheckVolumeName(name).has_value()) << name;
}

TEST(VolumePlan, PathsAreNormalised) {
  EXPECT_EQ(NormalizePath("a//./b/").value_or(""), "/a/b");
  EXPECT_EQ(NormalizePath(".").value_or(""), "/");
  EXPECT_EQ(NormalizePath("/..a").value_or(""), "/..a");
  EXPECT_FALSE(NormalizePath("").has_value());
  EXPECT_FALSE(NormalizePath("/a/../b").has_value());
}

TEST(VolumePlan, NoPathLeavesTheVolume) {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string path;
    for (size_t left = random() % 10; left > 0; --left) path += "/.a"[random() % 3];
    const Result<std::string> normal = NormalizePath(path);
    if (!normal) continue;
    ++accepted;
    EXPECT_TRUE(normal->starts_with('/')) << path;
    EXPECT_EQ((*normal + '/').find("/../"), std::string::npos) << path;
    EXPECT_EQ(NormalizePath(*normal).value_or(""), *normal) << path;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(VolumePlan, MountsMustNotHideEachOtherOrTheKernelsFiles) {
  EXPECT_TRUE(Accepts({{"a", "/data"}, {"b", "/data2"}, {"c", "/run/mine"}}));
  EXPECT_FALSE(Accepts({{"a", "/data"}, {"b", "/data//"}}));
  EXPECT_FALSE(Accepts({{"a", "/data/in"}, {"b", "/data", true}}));
  for (const char* path : {"/", "data", "/proc", "/dev/shm", "/run", "/a/../etc"})
    EXPECT_FALSE(Accepts({VolumeMount{"a", path}})) << path;
  EXPECT_FALSE(Accepts({{"a", "/a"}, {"b", "/b"}, {"c", "/c"}, {"d", "/d"}}));
}

TEST(VolumePlan, EachMountHasItsOwnSlotAndKeepsItInAFork) {
  std::vector<VolumeMount> mounts = {{"a", "/a", true}, {"b", "/b"},       {"c", "/c"},
                                     {"d", "/d", true}, {"e", "/e", true}, {"f", "/f"}};
  ASSERT_TRUE(Accepts(mounts));
  std::set<uint32_t> slots;
  for (size_t i = 0; i < mounts.size(); ++i) {
    slots.insert(SlotOf(mounts, i));
    EXPECT_EQ(SlotOf(mounts, i) >= wire::kWritableSlots, mounts[i].read_only);
  }
  EXPECT_EQ(slots.size(), mounts.size());
  const uint32_t before = SlotOf(mounts, 3);
  std::erase_if(mounts, [](const VolumeMount& each) { return !each.read_only; });
  EXPECT_EQ(SlotOf(mounts, 1), before);
}

TEST(VolumePlan, MemoryCarriesOnOnlyWithTheVolumesThatItSaw) {
  using Mounted = snapshot::MountedVolume;
  const Mounted written{0, "a", "/a", 0};
  const Mounted read{3, "b", "/b", 5};
  EXPECT_TRUE(CanCarryOn({written, read}, {read}));
  EXPECT_TRUE(CanCarryOn({written}, {}));
  EXPECT_FALSE(CanCarryOn({written}, {written}));
  EXPECT_FALSE(CanCarryOn({}, {read}));
  EXPECT_FALSE(CanCarryOn({read}, {Mounted{3, "b", "/b", 6}}));
  EXPECT_FALSE(CanCarryOn({read}, {Mounted{4, "b", "/b", 5}}));
}

}  // namespace
}  // namespace space::sandbox
