#include "api/signer.h"

#include "support/property.h"
#include "support/results.h"

namespace space::api {
namespace {

const Signer kSigner("key");
constexpr Timestamp kExpiry(1'900'000'000s);

// Changes, adds or drops a byte, or cuts off the end.
std::string AnyChangeTo(std::string text) {
  const size_t at = AnyBelow(text.size());
  switch (AnyBelow(4)) {
    case 0: return text.replace(at, 1, 1, static_cast<char>(text[at] + 1 + AnyBelow(255)));
    case 1: return text.insert(at + AnyBelow(2), 1, '0');
    case 2: return text.erase(at, 1);
    default: return text.erase(at);
  }
}

TEST(Signer, ATokenIsForOneSessionUntilItExpires) {
  const std::string token = kSigner.MakeStreamToken("s1", kExpiry);
  const auto refused = Fails(ErrorKind::kUnauthorized, "its own session");
  EXPECT_THAT(token, testing::MatchesRegex("dpt_[0-9a-f]{64}"));
  EXPECT_THAT(Signer("key").CheckStreamToken(token, "s1", kExpiry), IsOk());
  EXPECT_THAT(kSigner.CheckStreamToken(token, "s1", kExpiry + 1ms),
              Fails(ErrorKind::kUnauthorized, "expired"));
  EXPECT_THAT(kSigner.CheckStreamToken(token, "s2", kExpiry), refused);
  EXPECT_THAT(kSigner.CheckStreamToken("", "s1", kExpiry), refused);
  EXPECT_THAT(Signer("other").CheckStreamToken(token, "s1", kExpiry), refused);
}

RC_GTEST_PROP(Signer, AChangedTokenIsRefused, ()) {
  const std::string session = AnyBytes();
  const std::string token = kSigner.MakeStreamToken(session, kExpiry);
  RC_ASSERT(kSigner.CheckStreamToken(token, session, {}).has_value());
  RC_ASSERT(!kSigner.CheckStreamToken(AnyChangeTo(token), session, {}).has_value());
}

RC_GTEST_PROP(Signer, ACursorWorksOnlyUnchangedAndInItsScope, ()) {
  const std::string position = AnyMixOf({".", "pc1_", "a"});
  const std::string cursor = kSigner.MakeCursor("scope", position);
  RC_ASSERT(Must(kSigner.ReadCursor("scope", cursor)) == position);
  RC_ASSERT(DetailOf(kSigner.ReadCursor("other", cursor), "field") == "cursor");
  RC_ASSERT(DetailOf(kSigner.ReadCursor("scope", AnyChangeTo(cursor)), "field") == "cursor");
}

TEST(Signer, TextCannotMoveFromTheScopeToThePosition) {
  const std::string moved = kSigner.MakeCursor("ab", "c").insert(4, "b");
  EXPECT_THAT(kSigner.ReadCursor("a", moved), Fails(ErrorKind::kInvalid));
}

}  // namespace
}  // namespace space::api
