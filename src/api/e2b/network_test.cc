#include "api/e2b/network.h"

#include "support/json_text.h"
#include "support/property.h"

namespace space::api::e2b {
namespace {

Result<policy::Document> Read(const json::object& body, bool internet = true) {
  const ObjectReader fields(body);
  policy::Document document = ReadEgress(fields, internet);
  TRY(fields.Finish());
  return document;
}

// By way of its stored form.
policy::Policy Compiled(const json::object& body, bool internet = true) {
  const json::object stored =
      Must(ParseJsonObject(ToJson(policy::DocumentToJson(Must(Read(body, internet))))));
  const ObjectReader fields(stored);
  const policy::Document document = policy::ReadDocument(fields);
  Must(fields.Finish());
  return Must(policy::Compile(document, {}, false));
}

policy::Attempt Asking(const std::string& host, uint16_t port = 443) {
  const auto address = policy::Address::Parse(host);
  return {address ? "" : host, address, port, policy::Traffic::kRequest, "GET", "/"};
}

TEST(E2bNetwork, ByDefaultAllIsAllowedAndNothingIsRead) {
  const policy::Policy open = Compiled({});
  EXPECT_TRUE(open.Route(Asking("a.test")).allow);
  EXPECT_FALSE(open.Terminates(Asking("a.test")));
  EXPECT_TRUE(open.resets);
  EXPECT_FALSE(Compiled({}, false).AllowsAnything());
  EXPECT_FALSE(Compiled(Object("{'denyOut': ['0.0.0.0/0']}")).AllowsAnything());
  EXPECT_TRUE(Compiled(Object("{'denyOut': ['::/0']}")).Route(Asking("192.0.2.1")).allow);
}

RC_GTEST_PROP(E2bNetwork, AllowBeatsDeny, ()) {
  const auto any_address = [] { return StrCat("192.0.2.", AnyBelow(16)); };
  const std::string host = any_address();
  json::object body;
  std::map<std::string, bool> listed;
  for (const char* key : {"allowOut", "denyOut"}) {
    json::array ranges;
    for (uint64_t left = AnyBelow(4); left > 0; --left) {
      const std::string range =
          AnyBelow(8) == 0 ? "0.0.0.0/0" : StrCat(any_address(), '/', 28 + AnyBelow(5));
      ranges.emplace_back(range);
      if (Must(policy::Range::Parse(range))
              .Contains(policy::Address::Parse(host).value_or(policy::Address())))
        listed[key] = true;
    }
    body[key] = std::move(ranges);
  }
  RC_ASSERT(Compiled(body).Route(Asking(host)).allow == (listed["allowOut"] || !listed["denyOut"]));
}

TEST(E2bNetwork, DomainsNeedEverythingElseDenied) {
  const policy::Policy some =
      Compiled(Object("{'allowOut': ['*.a.test'], 'denyOut': ['0.0.0.0/0']}"));
  EXPECT_TRUE(some.Route(Asking("b.a.test")).allow);
  EXPECT_FALSE(some.Route(Asking("a.test")).allow);
  EXPECT_FALSE(some.Route(Asking("b.a.test", 22)).allow);
  const policy::Policy web = Compiled(Object("{'allowOut': ['*']}"), false);
  EXPECT_TRUE(web.Route(Asking("a.test")).allow);
  EXPECT_FALSE(web.Route(Asking("a.test", 22)).allow);
  EXPECT_THAT(Read(Object("{'allowOut': ['a.test']}")), Fails(kSchema, "0.0.0.0/0"));
  EXPECT_THAT(Read(Object("{'denyOut': ['a.test']}")), Fails(kSchema, "denyOut"));
}

TEST(E2bNetwork, RulesAreOrderedAndReadOnlyTheirHosts) {
  const json::object body = Object(R"({'rules': {
    '*.a.test': [{'transform': {'headers': {'A': ''}}}],
    '*.b.a.test': [{'transform': {'headers': {'A': 'x'}}}],
    'c.a.test': [{'transform': {'headers': {'A': 'Bearer ${e2b.secrets.key}!'}}}]}})");
  const policy::Document document = Must(Read(body));
  std::string order;
  for (const policy::HostHeaders& rule : document.host_headers) order += rule.to.ToString() + ' ';
  EXPECT_EQ(order, "c.a.test *.b.a.test *.a.test ");
  EXPECT_EQ(DescribeNetwork(document, {}).at("rules"), body.at("rules"));
  EXPECT_TRUE(Compiled(body).Terminates(Asking("c.a.test")));
  EXPECT_FALSE(Compiled(body).Terminates(Asking("a.test")));
}

TEST(E2bNetwork, RefusesWhatItWouldNotEnforce) {
  const auto header = [](std::string_view member) {
    return Read(
        Object(StrCat("{'rules': {'a.test': [{'transform': {'headers': {", member, "}}}]}}")));
  };
  EXPECT_THAT(header("'A': '${e2b.identity.tokens.x}'"), Fails(kUnsupported, "not supported"));
  EXPECT_THAT(header("'A': '${e2b.secrets.x'"), Fails(kInvalid));
  EXPECT_THAT(header(R"('A': 'x\r\nB: y')"), Fails(kInvalid));
  EXPECT_THAT(header("'Host': 'b.test'"), Fails(kSchema));
  EXPECT_THAT(Read(Object("{'egressProxy': {'address': 'a.test:1'}}")), Fails(kUnsupported));
  EXPECT_THAT(Read(Object("{'egressProxy': null, 'dnsServers': []}")), IsOk());
}

RC_GTEST_PROP(E2bNetwork, AHeadersPiecesMakeUpItsValue, ()) {
  const std::string value = AnyMixOf({"${e2b.secrets.", "key", "}", "${", " "});
  const auto pieces = ParseHeaderValue(value);
  if (!pieces) return;
  std::string joined;
  for (const policy::HeaderPiece& piece : *pieces)
    joined += piece.secret.empty() ? piece.text : piece.text + PlaceholderFor(piece.secret);
  RC_ASSERT(joined == std::string(Trim(value)));
}

}  // namespace
}  // namespace space::api::e2b
