#include "cli/admin/host_advice.h"

#include <map>

#include "support/temp_dir.h"

namespace space::cli {
namespace {

using testing::Key;
using testing::Pair;
using HostFacts = std::map<std::string, std::string>;

constexpr const char* kReleaseFile = "proc/sys/kernel/osrelease";
constexpr const char* kMountsFile = "proc/self/mounts";

// By name: the problem and then its fix.
HostFacts AdviceFor(HostFacts files, bool has_fuse = true) {
  if (has_fuse) files["dev/fuse"];
  const TempDir root;
  for (const auto& [path, text] : files) {
    Must(MakeDirectories(ParentPath(root / path), 0700));
    Must(WriteFile(root / path, text + '\n'));
  }
  HostFacts found;
  for (const Advice& each : AdviseOnHost(root.path())) found[each.name] = each.problem + each.fix;
  return found;
}

TEST(HostAdvice, SlowStartsGetAFixThatKeepsTheHostsDefences) {
  const std::pair debian12(kReleaseFile, "6.1.0-18-amd64");
  EXPECT_THAT(AdviceFor({debian12}), ElementsAre(Pair("vm-start", HasSubstr("remount,favor"))));
  EXPECT_THAT(AdviceFor({debian12,
                         {"sys/devices/system/cpu/vulnerabilities/itlb_multihit", "Not affected"}}),
              ElementsAre(Pair("vm-start", HasSubstr("nx_huge_pages=never"))));
  EXPECT_THAT(
      AdviceFor({debian12, {kMountsFile, "cgroup /sys/fs/cgroup/memory cgroup rw,memory 0 0"}}),
      ElementsAre(Key("cgroup-v1"), Pair("vm-start", HasSubstr("cgroup_favordynmods=true"))));

  EXPECT_THAT(AdviceFor({debian12, {"sys/module/kvm/parameters/nx_huge_pages", "never"}}),
              IsEmpty());
  EXPECT_THAT(
      AdviceFor({debian12, {kMountsFile, "none /sys/fs/cgroup cgroup2 rw,favordynmods 0 0"}}),
      IsEmpty());
  for (const char* release : {"5.15.0-91-generic", "6.12.43+deb13-amd64"})
    EXPECT_THAT(AdviceFor({{kReleaseFile, release}}), IsEmpty()) << release;
}

TEST(HostAdvice, AsksForFuse) {
  EXPECT_THAT(AdviceFor({}, false), ElementsAre(Pair("fuse", HasSubstr("modprobe fuse"))));
}

TEST(HostAdvice, NamesWhatWeakensIsolation) {
  const auto with = [](const std::string& flag, const std::string& swap) {
    return AdviceFor({{"sys/devices/system/cpu/smt/active", flag},
                      {"sys/kernel/mm/ksm/run", flag},
                      {"sys/block/dm-1/dm/uuid", "CRYPT-PLAIN-swap"},
                      {"proc/swaps", "Filename\tType\tSize\n/dev/zram0 partition 8\n" + swap}});
  };
  EXPECT_THAT(with("1", "/swap.img   file\t8"),
              ElementsAre(Key("ksm"), Key("smt"), Pair("swap", HasSubstr("to /swap.img"))));
  EXPECT_THAT(with("0", "/dev/dm-1   partition\t8"), IsEmpty());
}

}  // namespace
}  // namespace space::cli
