#include "vmm/qemu_arguments.h"

#include <gmock/gmock.h>

namespace space::vmm {
namespace {

using enum Accelerator;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

constexpr Shape kShape = {2, 768, 4096};

Words Boot(Accelerator accelerator) { return QemuBootArguments(accelerator, kShape, 2'000'000); }
Words Restore(Accelerator accelerator) { return QemuRestoreArguments(accelerator, kShape); }
std::vector<Words> Every() {
  return {Boot(kKvm), Boot(kEmulated), Restore(kKvm), Restore(kEmulated)};
}

Words ValuesOf(const Words& arguments, std::string_view flag) {
  Words values;
  for (size_t i = 1; i < arguments.size(); ++i) {
    if (arguments[i - 1] == flag) values.push_back(arguments[i]);
  }
  return values;
}

TEST(QemuArguments, OnlyAnEmulatedGuestGivesUpHardening) {
  for (const char* weakening : {"norandmaps", "mitigations=off", "init_on_alloc=0", "lsm="}) {
    EXPECT_THAT(ValuesOf(Boot(kKvm), "-append"), ElementsAre(Not(HasSubstr(weakening))));
    EXPECT_THAT(ValuesOf(Boot(kEmulated), "-append"), ElementsAre(HasSubstr(weakening)));
  }
  EXPECT_THAT(ValuesOf(Boot(kKvm), "-accel"), ElementsAre("kvm"));
  EXPECT_THAT(ValuesOf(Boot(kKvm), "-cpu"), ElementsAre(HasSubstr(",-vmx,-svm")));
}

TEST(QemuArguments, FlushesAreHonouredAndTheRootIsReadOnly) {
  for (const Words& arguments : Every()) {
    EXPECT_THAT(arguments, Not(Contains(HasSubstr("cache=unsafe"))));
    EXPECT_THAT(
        ValuesOf(arguments, "-drive"),
        ElementsAre(AllOf(HasSubstr("id=root,"), HasSubstr(",readonly=on")),
                    AllOf(HasSubstr("id=disk,"), HasSubstr(",readonly=off,werror=enospc"))));
  }
}

TEST(QemuArguments, EveryPathIsADescriptor) {
  const auto descriptor = testing::MatchesRegex("[^/]*(/dev/fdset|/proc/self/fd)/[0-9]+[^/]*");
  for (const Words& arguments : Every()) {
    EXPECT_THAT(arguments, testing::Each(AnyOf(Not(HasSubstr("/")), descriptor)));
    EXPECT_THAT(ValuesOf(arguments, "-sandbox"), ElementsAre(testing::StartsWith("on,")));
  }
}

TEST(QemuArguments, ARestoreHasTheHardwareThatWasBooted) {
  for (const Accelerator accelerator : {kKvm, kEmulated}) {
    for (const char* flag : {"-M", "-cpu", "-smp", "-m", "-global", "-drive", "-device"}) {
      EXPECT_THAT(ValuesOf(Boot(accelerator), flag), Not(testing::IsEmpty())) << flag;
      EXPECT_EQ(ValuesOf(Restore(accelerator), flag), ValuesOf(Boot(accelerator), flag));
    }
  }
  EXPECT_THAT(ValuesOf(Boot(kKvm), "-smp"), ElementsAre("2"));
  EXPECT_THAT(ValuesOf(Boot(kKvm), "-m"), ElementsAre("768"));
}

TEST(QemuArguments, ACloneMapsItsMemoryPrivately) {
  EXPECT_THAT(ValuesOf(Boot(kKvm), "-object"), ElementsAre(HasSubstr("share=on")));
  EXPECT_THAT(ValuesOf(Restore(kKvm), "-object"), ElementsAre(HasSubstr("share=off")));
}

// A write before its disk is watched would be missing from the next snapshot.
TEST(QemuArguments, ACloneWaitsToBeResumed) {
  EXPECT_THAT(Restore(kKvm), testing::Contains("-S"));
  EXPECT_THAT(Boot(kKvm), Not(testing::Contains("-S")));
}

TEST(QemuArguments, SlotsOnlyAddDrivesAfterTheOtherDevices) {
  const Words plain = ValuesOf(Restore(kKvm), "-device");
  const Words restored = QemuRestoreArguments(kKvm, kShape, {}, Slots::kWith);
  const Words devices = ValuesOf(restored, "-device");
  ASSERT_EQ(devices.size(), plain.size() + 6);
  EXPECT_TRUE(std::equal(plain.begin(), plain.end(), devices.begin()));
  EXPECT_EQ(devices, ValuesOf(QemuBootArguments(kKvm, kShape, 0, {}, Slots::kWith), "-device"));
  const Words drives = ValuesOf(restored, "-drive");
  EXPECT_THAT(drives.at(2), HasSubstr("id=slot0,"));
  EXPECT_THAT(drives.at(2), HasSubstr(StrCat(",file=/dev/fdset/", int{kFirstSlotFd}, ',')));
  EXPECT_THAT(drives.at(4), HasSubstr("readonly=off"));
  EXPECT_THAT(drives.at(5), HasSubstr("readonly=on"));
}

}  // namespace
}  // namespace space::vmm
