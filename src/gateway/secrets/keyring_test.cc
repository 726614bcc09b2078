// Secrets on their way out, and their echoes on the way back.
#include "gateway/secrets/keyring.h"

#include "base/crypto.h"
#include "gateway/common/refusal.h"
#include "support/loop.h"
#include "support/property.h"

namespace space::gateway {
namespace {

using http::Fields;

const std::string kValue = "s3cr3t/va+lue\"?>~";
const std::string kStandIn = "space_secret_1";

policy::Destination To(std::string_view text) { return Must(policy::Destination::Parse(text)); }

class KeyringTest : public testing::Test, public Loop {
 protected:
  KeyringTest() { Apply(); }

  void Apply() {
    Settings copy = settings_;
    keyring_.Configure(copy);
  }
  Result<Fields> Send(Fields headers, const std::string& host = "a.site.test", uint16_t port = 443,
                      const std::string& target = "/") {
    Head request{.method = "GET", .target = target, .headers = std::move(headers)};
    TRY_ASSIGN(const auto uses, keyring_.FindUses(request, host, port));
    TRY(keyring_.Inject(uses, host, port, &request));
    return request.headers;
  }
  Secret& secret() { return settings_.secrets[0]; }

  Settings settings_{
      .placeholders = {{"T", "T", kStandIn, {{To("a.site.test")}, {"Authorization", "X-Wider"}}}},
      .secrets = {{"T", 1, {{To("*.site.test:443")}, {"Authorization", "X-Key"}}, kValue}}};
  const SecretUse use_{"T", "authorization", kStandIn};
  Condition wants_;
  Keyring keyring_{&wants_};
};

TEST_F(KeyringTest, SwapsAPlaceholderAlsoInsideBasicCredentials) {
  EXPECT_EQ(Must(Send({{"AUTHORIZATION", "Bearer " + kStandIn}})),
            (Fields{{"AUTHORIZATION", "Bearer " + kValue}}));
  EXPECT_EQ(Must(Send({{"Authorization", "basic " + ToBase64("me:" + kStandIn)}})),
            (Fields{{"Authorization", "Basic " + ToBase64("me:" + kValue)}}));
}

TEST_F(KeyringTest, ASecretWithLineBreaksGoesOnlyInBasicCredentials) {
  secret().value = "{\r\nX-Smuggled: 1\n}";
  Apply();
  EXPECT_EQ(Must(Send({{"Authorization", "Basic " + ToBase64("me:" + kStandIn)}})),
            (Fields{{"Authorization", "Basic " + ToBase64("me:" + secret().value)}}));
  for (const std::string& token : {kStandIn, std::string(secret().value.size(), '*')})
    EXPECT_THAT(Send({{"Authorization", "Bearer " + token}}), Fails(kForbidden, "line breaks"));
  settings_.header_rules = {{"1", To("a.site.test:443"), {{"X-Key", "T"}}}};
  Apply();
  EXPECT_THAT(Send({}), Fails(kForbidden, "line breaks"));
}

TEST_F(KeyringTest, ATokenThatWasMaskedWorksWhereThePlaceholderDoes) {
  for (const std::string& token : {kValue, ToBase64(kValue), ToBase64("a:" + kValue),
                                   ToBase64("ab:" + kValue), ToBase64("abc:" + kValue + ":tail")}) {
    Fields masked = {{"Authorization", "Bearer " + token}};
    keyring_.RedactorFor("a.site.test").Mask(masked[0].second);
    EXPECT_THAT(masked[0].second, testing::HasSubstr(std::string(kValue.size(), '*')));
    EXPECT_EQ(Must(Send(masked)), (Fields{{"Authorization", "Bearer " + token}}));
    EXPECT_EQ(Must(Send(masked, "b.site.test")), masked);
    masked[0].first = "X-Key";
    EXPECT_EQ(Must(Send(masked)), masked);
  }
}

TEST_F(KeyringTest, AMaskedTokenCannotBeMadeIntoNearlyTheSecret) {
  std::string masked = ToBase64(kValue);
  keyring_.RedactorFor("a.site.test").Mask(masked);
  const std::string stars = masked.substr(0, masked.rfind('*') + 1);
  for (const std::string& token :
       {stars + "A=", stars, "A" + masked, "A." + masked, std::string("****")}) {
    const Fields altered = {{"Authorization", "Basic " + token}};
    EXPECT_EQ(Must(Send(altered)), altered);
  }
}

TEST_F(KeyringTest, BothTheSecretAndTheSandboxMustAllowThePlace) {
  const Fields right = {{"Authorization", kStandIn}};
  EXPECT_EQ(Must(Send(right, "b.site.test")), right);
  EXPECT_EQ(Must(Send(right, "a.site.test", 8443)), right);
  const Fields wrong = {{"X-Key", kStandIn}, {"X-Wider", kStandIn}, {"Cookie", kStandIn}};
  EXPECT_EQ(Must(Send(wrong)), wrong);
}

TEST_F(KeyringTest, ASmallRequestCannotStandForAHugeOne) {
  EXPECT_EQ(Must(Send({{"Authorization", kStandIn + kStandIn}}))[0].second, kValue + kStandIn);
  EXPECT_THAT(Send(Fields(33, {"Authorization", kStandIn})), Fails(kInvalid));
}

TEST_F(KeyringTest, TheFirstRuleThatMatchesSetsAHeader) {
  policy::Destination narrow = To("a.site.test:443");
  narrow.path_prefix = "/repos";
  settings_.header_rules = {{"1", narrow, {{"X-Key", "T", "first "}}},
                            {"2", To("a.site.test:443"), {{"x-key", "T", "second "}}}};
  Apply();
  EXPECT_EQ(Must(Send({{"X-KEY", "1"}, {"x-key", "2"}}, "a.site.test", 443, "/repos?x")),
            (Fields{{"X-Key", "first " + kValue}}));
  EXPECT_EQ(Must(Send({}, "a.site.test", 443, "/repos/../x")),
            (Fields{{"x-key", "second " + kValue}}));
  EXPECT_EQ(Must(Send({}, "b.site.test")), Fields());
  secret().scope.headers = {"Authorization"};
  Apply();
  EXPECT_THAT(Send({}), Fails(kForbidden));
}

TEST_F(KeyringTest, RotationAndDeletionApplyAtOnce) {
  secret().value = "another value";
  Apply();
  EXPECT_EQ(Must(Send({{"Authorization", kStandIn}}))[0].second, "another value");
  settings_.secrets.clear();
  Apply();
  EXPECT_EQ(DetailOf(Send({{"Authorization", kStandIn}}), "rule"), "secret");
  Head request;
  EXPECT_THAT(keyring_.Inject({use_}, "a.site.test", 443, &request), Fails(kForbidden));
  EXPECT_THAT(Send({{"Authorization", "the guest's own"}}), IsOk());
}

TEST_F(KeyringTest, FetchesAReferenceOnceForAllWhoWait) {
  secret().value = "";
  secret().version = 2;
  Apply();
  const auto first = Start(keyring_.Obtain({use_}));
  EXPECT_THAT(keyring_.TakeWants(), testing::ElementsAre(Want{"T"}));
  const auto second = Start(keyring_.Obtain({use_}));
  EXPECT_THAT(keyring_.TakeWants(), testing::IsEmpty());
  keyring_.Supply({"T", 1, "of an older version", "", 3'600'000});
  Settle();
  EXPECT_FALSE(first->has_value());
  keyring_.Supply({"T", 2, kValue, "", 3'600'000});
  Must(Await(first));
  Must(Await(second));
  Apply();
  Do(keyring_.Obtain({use_}));
  EXPECT_EQ(Must(Send({{"Authorization", kStandIn}}))[0].second, kValue);

  secret().version = 3;
  Apply();
  const auto failed = Start(keyring_.Obtain({use_}));
  keyring_.Supply({"T", 3, "", "sealed", 0});
  EXPECT_THAT(Await(failed), Fails(kUnavailable, "sealed"));
  const auto deleted = Start(keyring_.Obtain({use_}));
  settings_.secrets.clear();
  Apply();
  EXPECT_THAT(Await(deleted), Fails(kForbidden));
}

// Otherwise a server of the guest's choosing could be used to confirm a guess.
TEST_F(KeyringTest, RedactsOnlyWhatComesFromASecretsHosts) {
  EXPECT_TRUE(keyring_.RedactorFor("b.site.test").active());
  EXPECT_FALSE(keyring_.RedactorFor("other.test").active());
}

Redactor RedactorOf(const std::string& secret, Redactor::Framing framing = {}) {
  Redactor redactor;
  redactor.Add(std::make_shared<Patterns>(EchoesOf(secret)));
  redactor.set_framing(framing);
  return redactor;
}

TEST(Redactor, MasksEachSpelling) {
  Redactor redactor = RedactorOf("Bearer " + kValue);
  for (std::string text :
       {kValue, std::string("s3cr3t%2Fva%2Blue%22%3F%3E~"), std::string(R"(s3cr3t/va+lue\"?>~)"),
        std::string(R"(s3cr3t\/va+lue\"?>~)")}) {
    redactor.Mask(text);
    EXPECT_EQ(text, std::string(text.size(), '*'));
  }
  for (const char* user : {"a:", "ab:", "abc:"}) {
    std::string text = ToBase64(user + kValue + "tail");
    redactor.Mask(text);
    EXPECT_THAT(text, testing::HasSubstr(std::string(kValue.size() * 4 / 3 - 1, '*')));
  }
}

RC_GTEST_PROP(Redactor, PiecesChangeNothing, ()) {
  std::string text = AnyMixOf({kValue, kValue.substr(0, 9), ToBase64(kValue), "\n", "plain"});
  Redactor redactor = RedactorOf(kValue);
  std::string out;
  for (const std::string& piece : AnySplitOf(text)) out += redactor.Feed(piece);
  out += redactor.Finish();
  redactor.Mask(text);
  RC_ASSERT(out == text);
  RC_ASSERT(out.find(kValue) == std::string::npos);
}

RC_GTEST_PROP(Redactor, MasksEachLineOfAKeyFile, ()) {
  const std::string file = "{\n  \"private_key\": \"hunter2\"\r\n}\n";
  Redactor redactor = RedactorOf(file);
  std::string out;
  for (const std::string& piece : AnySplitOf(file)) out += redactor.Feed(piece);
  out += redactor.Finish();
  RC_ASSERT(out == "{\n  " + std::string(24, '*') + "\r\n}\n");
}

TEST(Redactor, WhatItHoldsBackSaysNothingOfTheSecret) {
  for (const char* guess : {"s3cr3t", "wrong!"})
    EXPECT_EQ(RedactorOf(kValue).Feed(StrCat("line\n", guess)), "line\n");
}

TEST(Redactor, ReleasesWholeMessages) {
  using enum Redactor::Framing;
  const std::string text(200, 'a');
  for (const auto& [framing, header] :
       {std::pair{kGrpc, std::string("\0\0\0\0\xc8", 5)},
        {kWebSocket, std::string("\x81\x7e\0\xc8", 4)},
        {kWebSocket, StrCat("\x81\x7f", std::string(7, '\0'), '\xc8')}}) {
    Redactor redactor = RedactorOf(kValue, framing);
    std::string out;
    for (const char c : header + text) out += redactor.Feed({&c, 1});
    EXPECT_EQ(out, header + text);
  }
}

TEST_F(KeyringTest, AnUnboundSecretGoesOnlyWhereHostHeadersNameIt) {
  secret() = {"T", 1, {}, kValue, true};
  settings_.host_headers = {{To("b.site.test"), {{"X-Key", {{"<", "T"}, {"|", "T"}, {">", ""}}}}},
                            {To("*.site.test"), {{"X-Plain", {{"text", ""}}}}}};
  Apply();
  EXPECT_EQ(Must(Send({{"x-key", "mine"}}, "b.site.test")),
            (Fields{{"X-Key", StrCat('<', kValue, '|', kValue, '>')}}));
  EXPECT_EQ(Must(Send({{"Authorization", kStandIn}})),
            (Fields{{"Authorization", kStandIn}, {"X-Plain", "text"}}));
  EXPECT_TRUE(keyring_.RedactorFor("b.site.test").active());
  EXPECT_FALSE(keyring_.MayGo({"T", "X-Key"}, "a.site.test", 443));
  settings_.secrets.clear();
  Apply();
  EXPECT_THAT(Send({}, "b.site.test"), Fails(kForbidden));
}

TEST_F(KeyringTest, HostHeadersCannotWidenASecretThatHasHosts) {
  settings_.host_headers = {{To("*.other.test"), {{"X-Key", {{"", "T"}}}}},
                            {To("a.site.test"), {{"X-Wider", {{"", "T"}}}}},
                            {To("b.site.test"), {{"X-Key", {{"", "T"}}}}}};
  Apply();
  EXPECT_THAT(Send({}, "a.other.test"), Fails(kForbidden));
  EXPECT_THAT(Send({}, "a.site.test"), Fails(kForbidden));
  EXPECT_EQ(Must(Send({}, "b.site.test")), (Fields{{"X-Key", kValue}}));
}

}  // namespace
}  // namespace space::gateway
