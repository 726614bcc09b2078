#include "base/machine_name.h"

#include "base/strings.h"
#include "support/results.h"

namespace space {
namespace {

constexpr std::string_view kXeon =
    " on Intel(R) Xeon(R) CPU @ 2.20GHz 263920 4277809667 529267711 1847227 0 2885682176";

std::string OnXeon(std::string_view vmm) { return StrCat(vmm, kXeon); }

std::string FirecrackerOn(std::string_view kernel, std::string_view version = "1.16.2",
                          std::string_view format = "11.0.0", int devices = 1) {
  return StrCat("firecracker ", version, " (kvm, device set ", devices, ", snapshot format ",
                format, ", Linux ", kernel, ')', kXeon);
}

std::string WithBitFlipped(std::string_view text, size_t word, int bit) {
  MachineName name = MachineName::Parse(text).value();
  name.processor.features.at(word) ^= 1U << bit;
  return name.str();
}

TEST(MachineName, ReadsWhatAnyReleaseStored) {
  for (const std::string& text : {OnXeon("qemu 7.2 (tcg, device set 1)"), FirecrackerOn("6.1"),
                                  OnXeon("firecracker 1.16 (kvm, device set 1)"),
                                  std::string("qemu 7.2 (tcg, device set 1) on  1 2 3 4 5 6")})
    EXPECT_EQ(MachineName::Parse(text).value_or(MachineName()).str(), text);
  const Processor xeon = {
      "Intel(R) Xeon(R) CPU @ 2.20GHz", 263920, {4277809667, 529267711, 1847227, 0, 2885682176}};
  EXPECT_EQ(MachineName::Parse(FirecrackerOn("6.1", "1.16.1", "10.0.0", 2)),
            (MachineName{"firecracker", "1.16.1", "kvm", DeviceSet::kWithoutBalloon, "10.0.0",
                         "6.1", xeon}));
}

TEST(MachineName, OneThatIsNotUnderstoodLoadsOnlyOnItsLike) {
  const std::string host = FirecrackerOn("6.1");
  for (const std::string& text : {std::string("x"), FirecrackerOn("6.1, huge pages"),
                                  FirecrackerOn("6.1", "1.16.2", "11.0.0", 3), host + " x"}) {
    EXPECT_FALSE(MachineName::Parse(text)) << text;
    EXPECT_FALSE(CanLoadMemory(host, text)) << text;
    EXPECT_TRUE(CanLoadMemory(text, text)) << text;
  }
  EXPECT_TRUE(CanLoadMemory(host, ""));
}

TEST(MachineName, NamesWithNoFormatOrKernelLoadOnTheirOwnSeries) {
  const std::string qemu = OnXeon("qemu 7.2 (kvm, device set 1)");
  EXPECT_TRUE(CanLoadMemory(OnXeon("qemu 7.2.22 (kvm, device set 1, Linux 6.1)"), qemu));
  EXPECT_FALSE(CanLoadMemory(OnXeon("qemu 10.0.3 (kvm, device set 1, Linux 6.1)"), qemu));
  EXPECT_FALSE(CanLoadMemory(OnXeon("qemu 7.2 (tcg, device set 1)"), qemu));
  const std::string firecracker = OnXeon("firecracker 1.17 (kvm, device set 1)");
  EXPECT_TRUE(CanLoadMemory(FirecrackerOn("6.1", "1.17.0", "12.0.0"), firecracker));
  EXPECT_FALSE(CanLoadMemory(FirecrackerOn("6.1"), firecracker));
  // A worker with such a name would refuse any other.
  EXPECT_FALSE(CanLoadMemory(firecracker, FirecrackerOn("6.1", "1.17.0", "12.0.0")));
}

TEST(MachineName, FirecrackersSnapshotFormatDecides) {
  const std::string saver = FirecrackerOn("6.1", "1.17.0", "11.1.0");
  EXPECT_TRUE(CanLoadMemory(FirecrackerOn("6.1", "1.17.1", "11.1.1"), saver));
  EXPECT_TRUE(CanLoadMemory(FirecrackerOn("6.1", "1.18.0", "11.2.0"), saver));
  for (const char* format : {"10.1.0", "11.0.0", "12.1.0"}) {
    EXPECT_THAT(ObstacleToLoading(FirecrackerOn("6.1", "1.17.1", format), saver),
                HasSubstr("snapshot format"));
  }
  EXPECT_FALSE(CanLoadMemory(FirecrackerOn("6.1", "1.16.9", "11.1.0"), saver));
}

TEST(MachineName, MemoryWithABalloonNeedsAHostThatAllowsOne) {
  const std::string without = FirecrackerOn("6.1", "1.16.1", "10.0.0", 2);
  const std::string with = FirecrackerOn("6.1", "1.16.1", "10.0.0", 1);
  for (const std::string& saver : {with, OnXeon("firecracker 1.16 (kvm, device set 1)")}) {
    EXPECT_THAT(ObstacleToLoading(without, saver), HasSubstr("balloon"));
    EXPECT_TRUE(CanLoadMemory(with, saver));
  }
  EXPECT_TRUE(CanLoadMemory(with, without));
}

TEST(MachineName, MemoryMovesToANewerKernelButNotBack) {
  EXPECT_TRUE(CanLoadMemory(FirecrackerOn("6.12"), FirecrackerOn("6.8")));
  EXPECT_TRUE(CanLoadMemory(FirecrackerOn("6.1"), FirecrackerOn("5.15")));
  EXPECT_THAT(ObstacleToLoading(FirecrackerOn("6.8"), FirecrackerOn("6.12")), HasSubstr("kernel"));
}

TEST(MachineName, AMicrocodeUpdateStrandsNothing) {
  const std::string before = FirecrackerOn("6.1");
  constexpr int kL1dFlush = 28;
  constexpr int kRtm = 11;
  constexpr int kAvx2 = 5;
  EXPECT_TRUE(CanLoadMemory(WithBitFlipped(before, 4, kL1dFlush), before));
  EXPECT_TRUE(CanLoadMemory(WithBitFlipped(before, 2, kRtm), before));
  EXPECT_THAT(ObstacleToLoading(WithBitFlipped(before, 2, kAvx2), before), HasSubstr("feature"));
  EXPECT_FALSE(CanLoadMemory(before, WithBitFlipped(before, 4, kL1dFlush)));

  const std::string emulated = OnXeon("qemu 7.2 (tcg, device set 1)");
  EXPECT_TRUE(CanLoadMemory(WithBitFlipped(emulated, 2, kAvx2), emulated));
  MachineName other = MachineName::Parse(emulated).value();
  ++other.processor.signature;
  EXPECT_THAT(ObstacleToLoading(other.str(), emulated), HasSubstr("model"));
}

}  // namespace
}  // namespace space
