#include "launcher/pid_files.h"

#include <unistd.h>

#include "base/files.h"
#include "support/temp_dir.h"

namespace space::launcher {
namespace {

TEST(PidFiles, FindsItsProcessButNotAnotherWithTheSamePid) {
  const TempDir directory;
  const PidFiles groups(directory.path());
  const JailId vm = {Role::kVmm, VmId::New()};
  ASSERT_TRUE(groups.Join(vm));
  EXPECT_THAT(groups.List(), ElementsAre(vm));
  EXPECT_THAT(groups.Processes(vm), ElementsAre(getpid()));
  EXPECT_GT(groups.ReadUsage(vm)->memory_bytes, 0);
  EXPECT_FALSE(*groups.Remove(vm));

  const std::string boot = *ReadFile("/proc/sys/kernel/random/boot_id");
  ASSERT_TRUE(WriteFile(JoinPath(directory.path(), vm.str()), StrCat(getpid(), " 1 ", boot)));
  EXPECT_THAT(groups.Processes(vm), IsEmpty());
  EXPECT_TRUE(*groups.Remove(vm));
  EXPECT_THAT(groups.List(), IsEmpty());
}

}  // namespace
}  // namespace space::launcher
