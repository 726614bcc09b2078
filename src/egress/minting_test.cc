#include "egress/minting.h"

#include "support/property.h"
#include "support/results.h"

namespace space::egress {
namespace {

HttpReply JsonReply(std::string body, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, std::move(body)};
}

TEST(ReadRenewal, KeepsANewRefreshTokenEvenWithoutAnAccessToken) {
  Tokens tokens{.access_token = "the old one", .refresh_token = "first"};
  EXPECT_THAT(ReadRenewal(OauthCredential(), JsonReply(R"({"refresh_token": "second"})"), "", Now(),
                          &tokens),
              Fails(kUnavailable, "no token"));
  EXPECT_EQ(tokens.refresh_token, "second");
  Must(ReadRenewal(OauthCredential(), JsonReply(R"({"access_token": "the new one"})"), "", Now(),
                   &tokens));
  EXPECT_EQ(tokens.refresh_token, "second");
}

TEST(ReadRenewal, FindsTheExpiry) {
  const Timestamp now = Must(ParseTimestamp("2030-01-01T00:00:00Z"));
  const auto expiry = [&](std::string_view more, std::string_view login = "") {
    Tokens tokens;
    Must(ReadRenewal(OauthCredential(),
                     JsonReply(StrCat(R"({"access_token": "12345678")", more, '}')), login, now,
                     &tokens));
    return Tokens::FromStored(tokens.ToStored()).expires_at;
  };
  EXPECT_EQ(expiry(R"(, "expires_in": 60)"), now + 1min);
  EXPECT_EQ(expiry(R"(, "expires_in": "60")"), now + 1min);
  EXPECT_EQ(expiry(R"(, "expires_at": "2030-01-01T02:00:00Z")"), now + 2h);
  EXPECT_EQ(expiry(""), now + 1h);
  EXPECT_EQ(expiry("", "a login that nothing could renew"), std::nullopt);
}

TEST(ReadRenewal, RefusesATokenThatCouldAddAHeader) {
  Tokens tokens;
  EXPECT_THAT(ReadRenewal(OauthCredential(), JsonReply(R"({"access_token": "12345678\r\nA: b"})"),
                          "", Now(), &tokens),
              Fails(kUnavailable));
}

RC_GTEST_PROP(RedactLogin, LeavesNoTokenAtAnyDepth, ()) {
  const std::string token =
      AnyOneOf({"an-opaque-token", "eyJhIjoxfQ.eyJiIjoyfQ.an-opaque-token-signs"});
  json::value nested =
      json::object{{AnyOneOf({"access_token", "idToken", "api_key", "client_secret"}), token}};
  json::object reply;
  if (AnyBelow(2) == 0) {
    reply["refresh_token"] = token;
    nested = StrCat("https://a.test/?t=", token).c_str();
  }
  for (uint64_t depth = AnyBelow(4); depth > 0; --depth)
    nested = AnyBelow(2) == 0 ? json::value(json::array{1, nested})
                              : json::value(json::object{{"a", nested}});
  reply.insert({{"more", nested}, {"token_type", "Bearer"}});
  const gateway::TokenReply shown = RedactLogin(JsonReply(ToJson(reply)), "PLACEHOLDER");
  RC_ASSERT(shown.body.find("an-opaque-token") == std::string::npos);
  RC_ASSERT(shown.body.find("PLACEHOLDER") != std::string::npos);
  RC_ASSERT(shown.body.find("Bearer") != std::string::npos);
}

TEST(RedactLogin, PassesOnNothingThatItCannotRead) {
  const gateway::TokenReply shown = RedactLogin(JsonReply("<token>12345678</token>"), "P");
  EXPECT_EQ(shown.status, 0);
  EXPECT_THAT(shown.body, testing::Not(testing::HasSubstr("12345678")));
}

}  // namespace
}  // namespace space::egress
