#include "vmm/firecracker_machine.h"

#include <gmock/gmock.h>

namespace space::vmm {
namespace {

using testing::HasSubstr;
using testing::Not;

json::object Setting(std::string_view path, IoLimits limits = {}) {
  for (const FirecrackerSetting& setting : FirecrackerMachine(Shape{}, limits)) {
    if (setting.path == path) return setting.body;
  }
  return {};
}

TEST(FirecrackerMachine, KeepsTheGuestHardenedAndItsFlushesHonoured) {
  const std::string command_line = StringAt(Setting("/boot-source"), "boot_args");
  EXPECT_THAT(command_line, HasSubstr("space_channel=vsock"));
  for (const char* word : {"norandmaps", "mitigations=off", "init_on_alloc=0", "nomodule"}) {
    EXPECT_THAT(command_line, Not(HasSubstr(word)));
  }
  EXPECT_EQ(StringAt(Setting("/drives/disk"), "cache_type"), "Writeback");
  EXPECT_TRUE(BoolAt(Setting("/drives/root"), "is_read_only"));
  EXPECT_FALSE(BoolAt(Setting("/drives/disk"), "is_read_only"));
}

TEST(FirecrackerMachine, LimitsAreForEachSecond) {
  const json::object limiter = ObjectAt(Setting("/drives/disk", {2, 30, 4}), "rate_limiter");
  EXPECT_EQ(ToJson(limiter), R"({"bandwidth":{"size":2097152,"refill_time":1000},)"
                             R"("ops":{"size":30,"refill_time":1000}})");
}

TEST(FirecrackerVersions, AreRefusedOrWorkedRoundWhereFaultsAreKnown) {
  struct Case {
    std::string_view version;
    bool refused;
    bool pause_hangs;
  };
  for (const Case& each : {Case{"1.9.1", true, false},
                           {"1.16.0", true, false},
                           {"1.16.1", false, true},
                           {"1.16.2", false, false},
                           {"1.17.0-dev", false, true},
                           {"1.17.0", false, false},
                           {"1.100.0", false, false},
                           {"2.0.0", true, false},
                           {"", true, false}}) {
    EXPECT_EQ(!FirecrackerFault(each.version).empty(), each.refused) << each.version;
    EXPECT_EQ(FirecrackerPauseHangsVsock(each.version), each.pause_hangs) << each.version;
  }
}

TEST(FirecrackerVersions, OnlyOneWithTheFixGivesGuestsABalloon) {
  const auto has_balloon = [](const std::string& version, bool allowed) {
    const VmmInfo runtime = FirecrackerRuntime(version, {.allows_unsafe_balloon = allowed});
    return std::ranges::count(FirecrackerMachine({}, {}, Slots::kWithout, runtime.devices),
                              "/balloon", &FirecrackerSetting::path) > 0;
  };
  for (const char* version : {"1.16.1", "1.16.2-dev", "1.17.0-dev"}) {
    EXPECT_FALSE(has_balloon(version, false)) << version;
    EXPECT_TRUE(has_balloon(version, true)) << version;
    EXPECT_THAT(FirecrackerRuntime(version, {}).weakness, HasSubstr("CVE-2026-122192"));
  }
  for (const char* version : {"1.16.2", "1.17.0", "1.18.0-dev"}) {
    EXPECT_TRUE(has_balloon(version, false)) << version;
    EXPECT_EQ(FirecrackerRuntime(version, {}).weakness, "");
  }
}

TEST(FirecrackerVersions, ARunningGuestIsJudgedByItsMachinesName) {
  for (const auto& [vmm, unsafe] :
       {std::pair("firecracker 1.16 (kvm, device set 1)", true),
        {"firecracker 1.16.1 (kvm, device set 1, snapshot format 10.0.0, Linux 6.1)", true},
        {"firecracker 1.16.1 (kvm, device set 2, snapshot format 10.0.0, Linux 6.1)", false},
        {"firecracker 1.16.2 (kvm, device set 1, snapshot format 11.0.0, Linux 6.1)", false},
        {"firecracker 1.17 (kvm, device set 1)", false},
        {"qemu 1.16 (kvm, device set 1)", false}})
    EXPECT_EQ(MayHaveUnsafeBalloon(StrCat(vmm, " on a CPU 1 2 3 4 5 6")), unsafe) << vmm;
}

TEST(FirecrackerMachine, OnlyAMachineWithSlotsHasSpareDrives) {
  EXPECT_TRUE(Setting("/drives/slot0").empty());
  std::string access;
  for (const FirecrackerSetting& setting : FirecrackerMachine(Shape{}, {}, Slots::kWith)) {
    if (!setting.path.starts_with("/drives/slot")) continue;
    access += BoolAt(setting.body, "is_read_only") ? 'r' : 'w';
    EXPECT_EQ(StringAt(setting.body, "cache_type"), "Writeback");
  }
  EXPECT_EQ(access, "wwwrrr");
}

}  // namespace
}  // namespace space::vmm
