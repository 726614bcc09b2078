#include "sandbox/state/recovery.h"

#include "base/units.h"
#include "support/property.h"

namespace space::sandbox {
namespace {

using testing::HasSubstr;
using Cause = runtime::Ending::Cause;

TEST(Recovery, OnlyRepeatedCrashesOrAPowerOffKeepItStopped) {
  const Deadline start = After(0ms);
  EndingHistory history;
  EXPECT_EQ(history.Add({Cause::kPoweredOff, "the guest powered off"}, start),
            "the guest powered off");
  for (int i = 0; i < 9; ++i) {
    EXPECT_EQ(history.Add({Cause::kRebooted}, start), "");
    EXPECT_EQ(history.Add({Cause::kDiskFailed}, start), "");
  }
  EXPECT_EQ(history.Add({Cause::kRebooted}, start), "it rebooted 10 times in 10 minutes");
  for (int i = 0; i < 5; ++i) EXPECT_EQ(history.Add({Cause::kPanicked}, start + i * 6min), "");
  EXPECT_EQ(history.Add({Cause::kVmmCrashed}, start + 25min), "it crashed 3 times in 10 minutes");
}

TEST(Recovery, ALossOfFilesIsNotHiddenBeforeAnyoneHasHeardOfIt) {
  Sandbox sandbox{.updated_at = FromMicros(120'000'000), .saved_at = FromMicros(60'000'000)};
  NoteLostDisk(Loss::kWorkerLost, "its worker was lost", &sandbox);
  NoteLostProcesses(Loss::kGuestRebooted, "the guest rebooted", &sandbox);
  EXPECT_TRUE(sandbox.recovery.files_lost);
  EXPECT_THAT(sandbox.recovery.message,
              AllOf(HasSubstr("checkpoint of 1970-01-01T00:01:00Z"),
                    HasSubstr("recovered-19700101T000200Z"), HasSubstr("the guest rebooted")));
  sandbox.notice.clear();
  NoteLostProcesses(Loss::kGuestRebooted, "the guest rebooted", &sandbox);
  EXPECT_FALSE(sandbox.recovery.files_lost);
  EXPECT_EQ(sandbox.notice, sandbox.recovery.message);
}

RC_GTEST_PROP(Recovery, ANoticeFitsInAHeaderAndKeepsItsStart, ()) {
  Sandbox sandbox;
  NoteLostDisk(Loss::kWorkerLost, "its worker was lost", &sandbox);
  const std::string first = sandbox.notice;
  for (uint64_t left = AnyBelow(50); left > 0; --left)
    NoteLostProcesses(Loss::kVmmCrashed, std::string(AnyBelow(5000), 'x'), &sandbox);
  RC_ASSERT(sandbox.notice.starts_with(first));
  RC_ASSERT(sandbox.notice.size() < 2 * kKiB);
}

}  // namespace
}  // namespace space::sandbox
