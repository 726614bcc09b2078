#include "base/crypto.h"

#include "support/property.h"

namespace space {
namespace {

TEST(Crypto, MatchesPublishedVectors) {
  // FIPS 180-2, and test case 2 of RFC 4231.
  EXPECT_EQ(ToHex(Sha256("abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(ToHex(HmacSha256("Jefe", "what do ya want for nothing?")),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Crypto, SecretsAreEqualOnlyInFull) {
  const std::string secret = RandomBytes(32);
  EXPECT_TRUE(SecretsEqual(secret, std::string(secret)));
  EXPECT_FALSE(SecretsEqual(secret, RandomBytes(32)));
  EXPECT_FALSE(SecretsEqual(secret.substr(0, 31), secret));
  EXPECT_FALSE(SecretsEqual("", secret));
}

RC_GTEST_PROP(Crypto, DecryptsOnlyWhatIsUnchanged, ()) {
  const std::string key = Sha256("key");
  const std::string plain = AnyBytes();
  const std::string context = AnyBytes();
  std::string sealed = Encrypt(key, plain, context);
  RC_ASSERT(Decrypt(key, sealed, context).value() == plain);
  RC_ASSERT(Encrypt(key, plain, context) != sealed);
  RC_ASSERT(!Decrypt(Sha256("another"), sealed, context));
  RC_ASSERT(!Decrypt(key, sealed, context + 'x'));
  RC_ASSERT(!Decrypt(key, sealed.substr(0, AnyBelow(sealed.size())), context));
  sealed[AnyBelow(sealed.size())] ^= static_cast<char>(1 + AnyBelow(255));
  RC_ASSERT(!Decrypt(key, sealed, context));
}

RC_GTEST_PROP(Base64, RoundTrips, ()) {
  const std::string data = AnyBytes();
  RC_ASSERT(FromBase64(ToBase64(data)).value() == data);
}

TEST(Base64, IsStandardPaddedAndWithoutSpace) {
  EXPECT_EQ(ToBase64("\xfb\xff"), "+/8=");
  for (const char* text : {"Zg", "Zg=", "Z===", "====", "Zg=a", "=Zm8", "Zg==Zg==", "-_8=",
                           "Zm9v\n", "Zm9v    ", "    Zm9v", "Zm 9", "Zm9v----", "Zm9\xff"}) {
    EXPECT_EQ(FromBase64(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace space
