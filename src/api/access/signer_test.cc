#include "api/access/signer.h"

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"

namespace space::api {
namespace {

const Signer kSigner("key");
const KeyId kHolder{"0123456789abcdef"};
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
  const std::string token = kSigner.MakeStreamToken(kHolder, "s1", kExpiry);
  const auto refused = Fails(ErrorKind::kUnauthorized, "its own session");
  EXPECT_THAT(token, testing::MatchesRegex("dpt_[0-9a-f]{64}"));
  EXPECT_EQ(Must(Signer("key").ReadStreamToken(token, "s1", kExpiry)), kHolder);
  EXPECT_THAT(kSigner.ReadStreamToken(token, "s1", kExpiry + 1ms),
              Fails(ErrorKind::kUnauthorized, "expired"));
  EXPECT_THAT(kSigner.ReadStreamToken(token, "s2", kExpiry), refused);
  EXPECT_THAT(kSigner.ReadStreamToken("", "s1", kExpiry), refused);
  EXPECT_THAT(Signer("other").ReadStreamToken(token, "s1", kExpiry), refused);
}

RC_GTEST_PROP(Signer, AChangedTokenIsRefused, ()) {
  const std::string session = AnyBytes();
  const std::string token = kSigner.MakeStreamToken(kHolder, session, kExpiry);
  RC_ASSERT(kSigner.ReadStreamToken(token, session, {}).has_value());
  RC_ASSERT(!kSigner.ReadStreamToken(AnyChangeTo(token), session, {}).has_value());
}

RC_GTEST_PROP(Signer, ATokenNamesItsHolderOnlyUnchangedAndForItsOwnUse, ()) {
  const KeyId holder{ToHex(Sha256(AnyBytes())).substr(0, KeyId::kDigits)};
  const size_t number = AnyBelow(4);
  const auto kind = static_cast<TokenKind>(number);
  const auto other_kind = static_cast<TokenKind>((number + 1 + AnyBelow(3)) % 4);
  const std::string token = kSigner.MakeToken(kind, holder, "subject");
  RC_ASSERT(kSigner.ReadToken(kind, token, "subject").value_or(KeyId()).hex == holder.hex);
  RC_ASSERT(token.find(holder.hex) == std::string::npos);
  RC_ASSERT(!kSigner.ReadToken(kind, AnyChangeTo(token), "subject").has_value());
  RC_ASSERT(!kSigner.ReadToken(kind, token, "another").has_value());
  RC_ASSERT(!kSigner.ReadToken(other_kind, token, "subject").has_value());
}

TEST(Signer, ATokenThatNamesNoKeyIsRefused) {
  const std::string old = "pvt_" + ToHex(HmacSha256("key", "pvt_5:grant")).substr(0, 48);
  EXPECT_FALSE(kSigner.ReadToken(TokenKind::kPreview, old, "grant").has_value());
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
