#include "policy/document.h"

#include "policy/suggestion.h"
#include "support/json_text.h"
#include "support/property.h"

namespace space::policy {
namespace {

Result<Document> Read(const json::object& object) {
  const ObjectReader fields(object);
  Document document = ReadDocument(fields);
  TRY(fields.Finish());
  return document;
}

json::object With(std::string_view egress, std::string_view more = "") {
  return Object(StrCat("{'egress': {'default_action': 'deny'", egress, '}', more, '}'));
}
json::object Allowing(std::string_view members) {
  return With(StrCat(", 'allow': [{", members, "}]"));
}
json::object Binding(std::string_view members) {
  return With("", StrCat(", 'network_credential_rules': [{'rule_id': 'r', 'destination': "
                         "{'exact_host': 'a.test'}, 'credential_header_bindings': [{",
                         members, "}]}]"));
}

TEST(Document, KeepsEveryField) {
  const json::object whole = Object(R"({
    'version': 'v1',
    'egress': {
      'default_action': 'allow',
      'allow': [{'domain': 'a.test', 'methods': ['GET'], 'path_prefix': '/x'},
                {'wildcard_domain': '*.a.test', 'ports': [1, 65535]}, {'cidr': '2001:db8::/32'}],
      'deny': [{'ip': '192.0.2.1'}]},
    'profiles': ['python'],
    'tls_interception': 'on',
    'tls_interception_exemptions': [{'domain': 'b.test', 'ports': [8443]}],
    'network_credential_rules': [{
      'rule_id': 'r', 'destination': {'exact_host': 'a.test', 'port': 444, 'path_prefix': '/y'},
      'credential_header_bindings': [
        {'header_name': 'Authorization', 'credential_reference_id': 'T', 'prefix': 'Bearer '}],
      'supported_http_methods': ['PUT']}]})");
  EXPECT_TRUE(Object(ToJson(DocumentToJson(Must(Read(whole))))) == whole);
  EXPECT_EQ(Must(Read(Allowing("'domain': 'A.Test.', 'methods': ['get']"))).egress.allow,
            (std::vector<Destination>{{.name = "a.test", .methods = {"GET"}}}));
  EXPECT_FALSE(Must(Read(Object("{'profiles': ['python']}"))).default_allow);
}

TEST(Document, EachRefusalNamesItsField) {
  const std::string name = "'domain': 'a.test', ";
  const std::string secret = "'credential_reference_id': 'T', 'header_name': ";
  const std::pair<json::object, std::string> cases[] = {
      {Object("{}"), "default_action"},
      {Object("{'egress': {'default_action': 'Deny'}}"), "default_action"},
      {Object("{'egress': {'default_action': 'ask', 'ask_timeout': '11m'}}"), "ask_timeout"},
      {Object("{'profiles': ['p'], 'egress': {}}"), "default_action"},
      {With("", ", 'version': 'v2'"), "version"},
      {With("", ", 'tls_interception': true"), "tls_interception"},
      {With(", 'alow': []"), "alow"},
      {With(StrCat(", 'deny': [", Join(std::vector<std::string>(1001, "{'ip': '::'}"), ","), ']')),
       "deny"},
      {Allowing(""), "domain"},
      {Allowing(name + "'ip': '192.0.2.1'"), "domain"},
      {Allowing("'domain': 'https://a.test'"), "domain"},
      {Allowing("'domain': '*.a.test'"), "domain"},
      {Allowing("'domain': '192.0.2.1'"), "domain"},
      {Allowing("'wildcard_domain': 'b.a.test'"), "wildcard_domain"},
      {Allowing("'wildcard_domain': '*'"), "wildcard_domain"},
      {Allowing("'ip': '192.0.2.0/24'"), "ip"},
      {Allowing("'cidr': '192.0.2.0/33'"), "cidr"},
      {Allowing(name + "'port': 80"), "port"},
      {Allowing(name + "'ports': []"), "ports"},
      {Allowing(name + "'ports': 80"), "ports"},
      {Allowing(name + "'ports': [0]"), "ports"},
      {Allowing(name + "'ports': [65536]"), "ports"},
      {Allowing(name + "'ports': ['80']"), "ports"},
      {Allowing(name + "'methods': []"), "methods"},
      {Allowing(name + "'methods': ['GET,PUT']"), "methods"},
      {Allowing(name + "'path_prefix': ''"), "path_prefix"},
      {Allowing(name + "'path_prefix': '/a/*'"), "path_prefix"},
      {With("", ", 'tls_interception_exemptions': [{" + name + "'port': 1, 'ports': [2]}]"),
       "port"},
      {With("", ", 'tls_interception_exemptions': [{" + name + "'methods': ['GET']}]"), "methods"},
      {With("", ", 'network_credential_rules': [{}]"), "rule_id"},
      {Binding(secret + "'HOST'"), "header_name"},
      {Binding(secret + "'a: b'"), "header_name"},
      {Binding(secret + "'A', 'prefix': 'x\\r\\nB: '"), "prefix"},
      {Binding("'header_name': 'A', 'credential_reference_id': '../T'"),
       "credential_reference_id"}};
  for (const auto& [object, field] : cases) {
    const Result<Document> read = Read(object);
    EXPECT_THAT(DetailOf(read, "field"), testing::EndsWith(field)) << ToJson(object).substr(0, 300);
  }
}

TEST(Compile, PutsEveryDenyBeforeEveryAllow) {
  const Destination to{.name = "a.test"};
  const Document document{.egress = {{to, to}, {to}}, .profiles = {"p"}};
  std::vector<std::string> ids;
  for (const Rule& rule : Must(Compile(document, {{"p", {{to}, {to}}}}, false)).rules)
    ids.push_back(rule.id);
  EXPECT_THAT(ids, ElementsAre("egress.deny[0]", "profiles.p.deny[0]", "egress.allow[0]",
                               "egress.allow[1]", "profiles.p.allow[0]"));
  EXPECT_THAT(Compile(document, {}, false), Fails(kSchema, "no egress profile"));
}

TEST(Compile, TerminatesTlsWhereARuleOrASecretNeedsIt) {
  using enum Interception;
  const auto outcomes = [](const json::object& object, bool placeholders = false) {
    Document document = Must(Read(object));
    std::vector<std::optional<Interception>> all;
    for (const std::optional<bool> choice : {std::optional<bool>(), {true}, {false}}) {
      document.tls_interception = choice;
      const Result<Policy> policy = Compile(document, {}, placeholders);
      all.push_back(policy ? std::optional(policy->interception) : std::nullopt);
    }
    return all;
  };
  EXPECT_THAT(outcomes(Allowing("'ip': '192.0.2.1'")), ElementsAre(kToExplain, kAlways, kNever));
  EXPECT_THAT(outcomes(Allowing("'domain': 'a.test'")), ElementsAre(kAlways, kAlways, kNever));
  const auto needed = ElementsAre(kAlways, kAlways, std::nullopt);
  EXPECT_THAT(outcomes(Allowing("'ip': '192.0.2.1', 'methods': ['GET']")), needed);
  EXPECT_THAT(outcomes(Binding("'header_name': 'A', 'credential_reference_id': 'T'")), needed);
  EXPECT_THAT(outcomes(With(""), true), needed);
}

TEST(Credentials, AValueMustFitInAHeader) {
  for (const std::string& value : {std::string("12345678"), std::string(8192, 'a')})
    EXPECT_THAT(CheckSecretValue(value), IsOk());
  for (const char* value : {"1234567", "12345678\n", "1234\r5678", "1234\t5678", " 12345678"})
    EXPECT_THAT(CheckSecretValue(value), Fails(kInvalid)) << value;
  EXPECT_THAT(CheckSecretValue(std::string(8193, 'a')), Fails(kInvalid));
}

Decision Logged(Protocol protocol, const std::string& host, uint16_t port,
                const std::string& method = "", const std::string& path = "",
                const std::string& rule = "default") {
  return {protocol, host, port, "", method, path, 0, false, rule};
}

// As a user would take it: through JSON.
Policy Suggest(const std::vector<Decision>& log) {
  Suggestion suggestion;
  for (const Decision& decision : log) suggestion.Add(decision);
  return Must(Compile(Must(Read(Must(ParseJsonObject(ToJson(DocumentToJson(suggestion.Build())))))),
                      {}, false));
}

TEST(Suggestion, IsTight) {
  const Policy policy = Suggest(
      {Logged(Protocol::kDns, "a.test", 0), Logged(Protocol::kDns, "only-looked-up.test", 0),
       Logged(Protocol::kHttps, "a.test", 443, "GET", "/repos/a/1"),
       Logged(Protocol::kHttps, "a.test", 443, "PUT", "/repos/ab", "egress.allow[0]"),
       Logged(Protocol::kHttp, "10.0.0.1", 80, "GET", "/", "private"),
       Logged(Protocol::kHttp, "*", 0)});
  ASSERT_EQ(policy.rules.size(), 2U);
  EXPECT_EQ(
      policy.rules[0].to,
      (Destination{
          .name = "a.test", .ports = {443}, .methods = {"GET", "PUT"}, .path_prefix = "/repos"}));
  EXPECT_EQ(policy.rules[1].to, Destination{.name = "only-looked-up.test"});
}

TEST(Suggestion, ExemptsOnlyWhatWasAllowedToGoUnread) {
  Decision ssh = Logged(Protocol::kTcp, "a.test", 443);
  EXPECT_TRUE(Suggest({ssh}).exemptions.empty());
  ssh.allow = true;
  EXPECT_TRUE(Suggest({ssh}).Route({"a.test", std::nullopt, 443, Traffic::kOther}).allow);
}

RC_GTEST_PROP(Suggestion, AllowsWhatWasLogged, ()) {
  std::vector<Decision> log;
  std::vector<Attempt> attempts;
  for (uint64_t left = AnyBelow(8); left > 0; --left) {
    Decision made =
        Logged(Protocol::kHttps, AnyOneOf({"a.test", "b.test", "192.0.2.1", "2001:db8::1"}),
               AnyBelow(2) == 0 ? 443 : 22);
    const std::optional<Address> address = Address::Parse(made.host);
    Traffic traffic = Traffic::kRequest;
    if (made.port == 22 && AnyBelow(3) == 0) {
      const bool udp = address && AnyBelow(2) == 0;
      made.protocol = udp ? Protocol::kUdp : Protocol::kTcp;
      traffic = udp ? Traffic::kUdp : Traffic::kOther;
    } else {
      made.method = AnyOneOf({"GET", "POST", "get", "M-SEARCH"});
      made.path = '/' + AnyMixOf({"a", "a/", "b/", "/", "..", "%2e", "*"});
    }
    attempts.push_back(
        {address ? "" : made.host, address, made.port, traffic, made.method, made.path});
    log.push_back(std::move(made));
  }
  const Policy policy = Suggest(log);
  for (const Attempt& attempt : attempts) RC_ASSERT(policy.Route(attempt).allow);
  RC_ASSERT(!policy.Route({"c.test", std::nullopt, 443}).allow);
}

}  // namespace
}  // namespace space::policy
