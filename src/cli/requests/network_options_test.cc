#include "cli/requests/network_options.h"

#include "support/results.h"

namespace space::cli {
namespace {

std::string Egress(const NetworkArguments& network) {
  return ToJson(Must(PolicyBody(network))["egress"]);
}

NetworkArguments FromFile(std::string text) {
  return {.policy = "p.json", .policy_text = std::move(text)};
}

TEST(ParseDestination, CleansWhatPeopleType) {
  const std::pair<const char*, const char*> cases[] = {
      {" PyPI.org. ", "pypi.org"},
      {"*.Example.com:8443", "*.example.com:8443"},
      {"HTTPS://pypi.org/", "pypi.org"},
      {"postgres://me:p@ss@db.example.com:5432", "db.example.com:5432"},
      {"https://203.0.113.7", "203.0.113.7:443"},
      {"203.0.113.0/24", "203.0.113.0/24"}};
  for (const auto& [text, clean] : cases) {
    EXPECT_EQ(Must(ParseDestination(text)), Must(policy::Destination::Parse(clean))) << text;
  }
}

TEST(ParseDestination, NeverAllowsMoreThanAUrlSaid) {
  const auto with_path = ParseDestination("https://me:hunter2@pypi.org/simple/");
  ASSERT_THAT(with_path, Fails(kInvalid, "Write pypi.org for the whole site"));
  EXPECT_THAT(with_path.error().message, Not(HasSubstr("hunter2")));
  EXPECT_THAT(ParseDestination("ssh://example.com"), Fails(kInvalid, "write example.com:PORT"));
  EXPECT_THAT(ParseDestination("*"), Fails(kInvalid, "--net public"));
}

TEST(PolicyBody, CombinesTheOptions) {
  EXPECT_EQ(Egress({.allow = {"a.test,A.test", "*.b.test:22"}}),
            R"({"default_action":"deny","allow":[{"domain":"a.test"},)"
            R"({"wildcard_domain":"*.b.test","ports":[22]}],"deny":[]})");
  EXPECT_EQ(Egress({.deny = {"203.0.113.7"}, .networks = {"public"}}),
            R"({"default_action":"allow","allow":[],"deny":[{"ip":"203.0.113.7"}]})");
  EXPECT_EQ(Egress({.networks = {"none"}}), R"({"default_action":"deny","allow":[],"deny":[]})");
  EXPECT_EQ(ToJson(Must(PolicyBody({.networks = {"python", "node"}}))["profiles"]),
            R"(["python","node"])");
}

TEST(PolicyBody, TakesAskAndProfiles) {
  EXPECT_EQ(Egress({.networks = {"ask"}}),
            R"({"default_action":"ask","allow":[],"deny":[],"ask_timeout":"60s"})");
  EXPECT_EQ(ToJson(Must(PolicyBody({.allow = {"@go,a.test", "@go", "@ask"}}))["profiles"]),
            R"(["go","ask"])");
  EXPECT_THAT(PolicyBody({.networks = {"ask", "public"}}), Fails(kInvalid, "choose one"));
  EXPECT_THAT(EditBody(false, {"@go"}), Fails(kInvalid, "can only be allowed"));
}

TEST(PolicyBody, RefusesOptionsThatDefeatEachOther) {
  EXPECT_THAT(PolicyBody({.allow = {"a.test"}, .networks = {"none"}}),
              Fails(kInvalid, "--net none"));
  EXPECT_THAT(PolicyBody({.deny = {"a.test"}}), Fails(kInvalid, "--deny alone"));
  EXPECT_THAT(PolicyBody({.allow = {"a.test,"}}), Fails(kInvalid, "--allow: "));
}

TEST(PolicyBody, AddsToAFileWhateverTheEditor) {
  NetworkArguments network = FromFile(
      "\xef\xbb\xbf{\r\n\"egress\": {\"default_action\": \"deny\", \"allow\": [{\"domain\": "
      "\"a.test\"}]}\r\n}\r\n");
  network.allow = {"b.test"};
  EXPECT_THAT(Egress(network), HasSubstr(R"([{"domain":"a.test"},{"domain":"b.test"}])"));
}

TEST(PolicyBody, NamesTheFileAndItsFault) {
  for (const auto& [text, fault] : {std::pair("", "malformed JSON"),
                                    {"\xff\xfe{", "UTF-16"},
                                    {R"({"egress": {}})", "egress.default_action"},
                                    {R"({"profiles": ["a"], "alow": []})", "alow"}}) {
    const auto body = PolicyBody(FromFile(text));
    ASSERT_FALSE(body) << text;
    EXPECT_THAT(body.error().message, testing::AllOf(HasSubstr("p.json"), HasSubstr(fault)));
  }
}

TEST(PolicyBody, AFaultInAFileComesWithItsLine) {
  const auto with = [](std::string_view rest) {
    return PolicyBody(FromFile(StrCat("{\"egress\": {\r\n\"default_action\": \"allow\",\r\n",
                                      R"("deny": [{"domain": "A.Test."},)", "\r\n", rest, "]}}")));
  };
  EXPECT_THAT(ToJson(Must(with(R"({"domain": "b.test"})"))), HasSubstr(R"({"domain":"a.test"})"));
  EXPECT_THAT(with(R"({"domain": "https://b.test/"})"),
              Fails(kSchema, "line 4: egress.deny[1].domain: 'https://b.test/' is not a host"));
  EXPECT_THAT(with(R"({"domain": "b.test"}], "deny": [)"),
              Fails(kInvalid, "line 4: egress.deny: is already given on line 3"));
  EXPECT_THAT(with(""), Fails(kInvalid, "on line 4"));
  EXPECT_THAT(with(""), Fails(kInvalid, "no comma before"));
}

TEST(SecretUse, TakesAVariableAndHosts) {
  EXPECT_EQ(ToJson(Must(SecretUse("TOKEN"))), R"({"name":"TOKEN"})");
  EXPECT_EQ(ToJson(Must(SecretUse("T=gh.ci@A.test.,*.b.test:8443"))),
            R"({"name":"gh.ci","env":"T","hosts":["a.test","*.b.test:8443"]})");
  for (const char* text : {"", "=A", "A=", "@a.test", "A@", "A=b/c", "A@203.0.113.7"}) {
    EXPECT_THAT(SecretUse(text), Fails(kInvalid, "--secret")) << text;
  }
}

TEST(SecretBody, TakesASource) {
  EXPECT_EQ(ToJson(Must(SecretBody({.name = "A", .hosts = {"a.test"}, .source = "v:ci/gh#token"}))),
            R"({"hosts":["a.test"],"source":{"name":"v","path":"ci/gh","field":"token"}})");
  EXPECT_EQ(ToJson(Must(SecretBody({.name = "A", .headers = {"X-Key"}, .source = "files:a"}))),
            R"({"headers":["X-Key"],"source":{"name":"files","path":"a"}})");
  for (const char* source : {"v", ":a", "v:", "v:#f", "v:a#"}) {
    EXPECT_THAT(SecretBody({.name = "A", .source = source}), Fails(kInvalid, "NAME:PATH"))
        << source;
  }
}

TEST(SecretBody, NeitherTakesNorRepeatsAValueAmongTheArguments) {
  for (const SecretArguments& typed :
       {SecretArguments{.name = "A=hunter22"}, {.name = "A", .strays = {"hunter22"}}}) {
    const auto body = SecretBody(typed);
    ASSERT_THAT(body, Fails(kInvalid, "only from stdin"));
    EXPECT_THAT(body.error().message, Not(HasSubstr("hunter22")));
  }
}

TEST(SecretValue, LosesTheSpaceAroundIt) {
  for (const char* input :
       {"12345678", "12345678\n", "12345678\r\n", " 12345678\n\n", "\uFEFF12345678"}) {
    EXPECT_EQ(Must(SecretValue(input)), "12345678");
  }
  EXPECT_THAT(SecretValue("1234\n5678\n"), Fails(kInvalid, "line break"));
  EXPECT_THAT(SecretValue("12345678\u00a0\n"), Fails(kInvalid, "no-break space"));
  EXPECT_THAT(SecretValue("\"12345678\"\n"), Fails(kInvalid, "in quotes"));
  EXPECT_THAT(SecretValue("API_KEY=12345678"), Fails(kInvalid, "sets a variable"));
  EXPECT_THAT(SecretValue(R"({"AccessKeyId": "a"})"), Fails(kInvalid, "--kind"));
  EXPECT_THAT(SecretValue("ABCDEF_GHI=="), IsOk());
  EXPECT_THAT(SecretValue("\n"), Fails(kInvalid, "no value"));
  EXPECT_THAT(SecretValue("12345678\xff"), Fails(kInvalid, "UTF-8"));
}

}  // namespace
}  // namespace space::cli
