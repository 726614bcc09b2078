#include "cli/admin/cache_pruning.h"

#include <sys/file.h>
#include <unistd.h>

#include "support/temp_dir.h"

namespace space::cli {
namespace {

void AddImage(const TempDir& cache, const std::string& name) {
  Must(MakeDirectories(cache / name, 0700));
  Must(WriteFile(cache / (name + "/root.erofs"), std::string(64 * kKiB, 'x')));
  Must(WriteFile(cache / (name + ".lock"), ""));
}

TEST(PruneCache, RemovesOnlyWhatItKnowsAndIsNotKept) {
  const TempDir cache;
  AddImage(cache, "base-new");
  AddImage(cache, "base-old");
  for (const char* name : {"base-new.draft", "base-old.draft", "base-old.log", "notes", "...lock",
                           "firecracker-v1-x86_64", "firecracker-v2-x86_64", "firecracker-on-kvm"})
    Must(WriteFile(cache / name, ""));
  EXPECT_EQ(Must(PruneCache(cache.path(), {"base-new", "firecracker-v2-x86_64"})).size(), 5U);
  EXPECT_THAT(Must(ListDirectory(cache.path())),
              ElementsAre("...lock", "base-new", "base-new.lock", "base-old.lock",
                          "firecracker-on-kvm", "firecracker-v2-x86_64", "notes"));
  EXPECT_TRUE(Must(PruneCache(cache / "missing", {})).empty());
}

TEST(PruneCache, CountsNoFileThatADataDirectoryStillHas) {
  const TempDir cache;
  AddImage(cache, "alone");
  AddImage(cache, "linked");
  ASSERT_EQ(link((cache / "linked/root.erofs").c_str(), (cache / "in-state").c_str()), 0);
  const std::vector<Pruned> pruned = Must(PruneCache(cache.path(), {}));
  ASSERT_EQ(pruned.size(), 2U);
  EXPECT_GT(pruned[0].bytes, 0);
  EXPECT_EQ(pruned[1].bytes, 0);
}

TEST(PruneCache, RemovesNothingDuringABuild) {
  const TempDir cache;
  AddImage(cache, "base");
  AddImage(cache, "builder");
  const Fd lock = Must(Open(cache / "builder.lock", O_RDONLY));
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  EXPECT_THAT(PruneCache(cache.path(), {}), Fails(ErrorKind::kConflict, "is being built"));
  EXPECT_TRUE(Exists(cache / "base/root.erofs"));
}

}  // namespace
}  // namespace space::cli
