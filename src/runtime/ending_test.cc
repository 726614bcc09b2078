#include "runtime/ending.h"

#include "support/property.h"

namespace space::runtime {
namespace {

using Cause = Ending::Cause;

TEST(Ending, TheConsoleTellsWhatTheExitStatusCannot) {
  const std::string clean = "the VMM exited with status 0";
  const Ending panic = ClassifyEnding(
      clean, "[ 5.1] Kernel panic - not syncing: sysrq \x1b[2J crash\r\n[ 5.2] Call Trace:\r\n");
  EXPECT_EQ(panic.cause, Cause::kPanicked);
  EXPECT_EQ(panic.how, "the guest's kernel panicked: 'sysrq \\x1b[2J crash'");
  EXPECT_EQ(ClassifyEnding(clean, "[ 5.1] reboot: Power down\r\n").cause, Cause::kPoweredOff);
  EXPECT_EQ(ClassifyEnding(clean, "").cause, Cause::kRebooted);
  // A server that has adopted a VMM does not learn its status.
  EXPECT_EQ(ClassifyEnding("the VMM ended", "[ 5.1] reboot: Restarting system\r\n").cause,
            Cause::kRebooted);
  const Ending killed = ClassifyEnding("the VMM was killed by signal 9", "[ 1.0] hello\r\n");
  EXPECT_EQ(killed.cause, Cause::kVmmCrashed);
  EXPECT_EQ(killed.how, "the VMM was killed by signal 9");
}

TEST(Ending, AGuestIsHaltedOnlyIfThatIsItsLastWord) {
  EXPECT_TRUE(SaysHalted("[ 5.1] reboot: Power off not available: System halted instead\r\n"));
  EXPECT_TRUE(SaysHalted("[ 5.1] reboot: System halted\r\n"));
  EXPECT_FALSE(SaysHalted("reboot: System halted\r\nwas the last line of that log\r\n"));
  EXPECT_FALSE(SaysHalted(""));
}

TEST(Ending, OnlyADrivesLackOfSpaceIsAFailedWrite) {
  const std::string full = R"(Os { code: 28, kind: StorageFull, message: "No space left" })";
  EXPECT_TRUE(SaysWriteFailed("Failed to execute Out virtio block request: " + full));
  EXPECT_FALSE(
      SaysWriteFailed("Failed to execute In virtio block request: Os { code: 5, }\n"
                      "Failed the write to serial: " +
                      full));
}

RC_GTEST_PROP(Ending, NoControlCharacterOfAConsoleIsPrinted, (const std::string& console)) {
  for (const char c :
       PrintableConsole(console) + ClassifyEnding("", "Kernel panic - not syncing: " + console).how)
    RC_ASSERT(c == '\n' || static_cast<unsigned char>(c) >= 0x20);
}

}  // namespace
}  // namespace space::runtime
