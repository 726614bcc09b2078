#include "base/id.h"

#include <gmock/gmock.h>

#include "base/time.h"

namespace space {
namespace {

TEST(Id, IsAPrefixAndAUuidV7) {
  const SandboxId id = SandboxId::New();
  EXPECT_THAT(id.str(),
              testing::MatchesRegex(
                  "sbx_[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
  EXPECT_EQ(SandboxId::Parse(id.str()), id);
  EXPECT_EQ(VmId::FromUuid(id.uuid()).value().str(), "vm_" + id.str().substr(4));
  EXPECT_NE(SandboxId::New(), id);
}

TEST(Id, StartsWithTheTimeSoThatItSortsByAge) {
  const int64_t before = ToMicros(Now()) / 1000;
  const std::string uuid = NewUuid();
  const int64_t after = ToMicros(Now()) / 1000;
  const int64_t millis = ParseInt<int64_t>(uuid.substr(0, 8) + uuid.substr(9, 4), 16).value();
  EXPECT_LE(before, millis);
  EXPECT_LE(millis, after);
}

TEST(Id, ParsesNothingElse) {
  const std::string good = "sbx_01234567-89ab-7def-8123-456789abcdef";
  ASSERT_TRUE(SandboxId::Parse(good));
  EXPECT_FALSE(OrgId::Parse(good));
  EXPECT_FALSE(SandboxId::Parse(good + "0"));
  for (size_t at = 0; at < good.size(); ++at) {
    EXPECT_FALSE(SandboxId::Parse(good.substr(0, at))) << at;
    for (const char c : {'/', '.', 'A', 'g', '\0'}) {
      EXPECT_FALSE(SandboxId::Parse(std::string(good).replace(at, 1, 1, c))) << at << c;
    }
  }
}

}  // namespace
}  // namespace space
