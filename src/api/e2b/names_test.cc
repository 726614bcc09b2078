#include "api/e2b/names.h"

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"

namespace space::api::e2b {
namespace {

TEST(E2bNames, AnIdIsTheUuidWithoutDashes) {
  const SandboxId id = SandboxId::New();
  EXPECT_THAT(IdOf(id), testing::MatchesRegex("[0-9a-f]{32}"));
  EXPECT_EQ(ParseId(IdOf(id)), id);
  for (const std::string& text : {std::string(), id.str(), std::string(id.uuid()),
                                  std::string(32, 'g'), std::string(32, '-')})
    EXPECT_FALSE(ParseId(text)) << text;
}

RC_GTEST_PROP(E2bNames, EveryKeyHasAFormThatClientsTake, ()) {
  const std::string native =
      AnyOneOf({"spk_", "e2b_", "k"}) + AnyOneOf({ToHex(AnyBytes()), AnyBytes()});
  const std::string key = KeyFor(native);
  RC_ASSERT(key.starts_with("e2b_"));
  RC_ASSERT(key.find_first_not_of("0123456789abcdef", 4) == std::string::npos);
  RC_ASSERT(std::ranges::count(NativeKeysFor(key), native) > 0);
  RC_ASSERT(std::ranges::count(NativeKeysFor(native), native) > 0);
}

TEST(E2bNames, ASnapshotsIdAlwaysHasATag) {
  EXPECT_EQ(Must(ParseSnapshotId("My-Env")), "my-env:default");
  EXPECT_EQ(Must(ParseSnapshotId("env:v1.2")), "env:v1.2");
  for (const char* text : {"", ":", "a:", "a:b:c", "team/a", "..", "a b"})
    EXPECT_THAT(ParseSnapshotId(text), Fails(ErrorKind::kInvalid)) << text;
}

}  // namespace
}  // namespace space::api::e2b
