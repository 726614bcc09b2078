#include "policy/lookups.h"

#include "policy/suggestion.h"
#include "support/property.h"
#include "support/results.h"

namespace space::policy {
namespace {

// The rule that decides, after a '!' if it denies.
std::string LookupUnder(const Document& document, const std::string& name,
                        RecordType type = RecordType::kSrv) {
  const Verdict verdict = DecideLookup(Must(Compile(document, {}, false)), name, type);
  return StrCat(verdict.allow ? "" : "!", verdict.rule);
}

TEST(Lookups, AServiceCountsAsItsNameOnlyInAnSrvQuery) {
  const Document document{.egress = {.allow = {{.name = "a.test", .ports = {27017}}}}};
  EXPECT_EQ(LookupUnder(document, "_mongodb._tcp.a.test"), "egress.allow[0]");
  EXPECT_EQ(LookupUnder(document, "a.test", RecordType::kTxt), "egress.allow[0]");
  EXPECT_EQ(LookupUnder(document, "_mongodb._tcp.a.test", RecordType::kTxt), "!default");
  for (const char* name : {"_sixteen-letters-._tcp.a.test", "_a._b._tcp.a.test", "_a._any.a.test",
                           "a._tcp.a.test", "_._tcp.a.test", "_a._tcp.b.a.test", "_tcp.a.test"}) {
    EXPECT_EQ(LookupUnder(document, name), "!default") << name;
  }
}

TEST(Lookups, ADenyRuleForEitherNameWins) {
  Document document{.default_allow = true};
  for (const char* denied : {"a.test", "*.a.test", "_x._tcp.a.test"}) {
    document.egress.deny = {Must(Destination::Parse(denied))};
    EXPECT_EQ(LookupUnder(document, "_x._tcp.a.test"), "!egress.deny[0]") << denied;
    EXPECT_EQ(LookupUnder(document, "_x._tcp.b.test"), "default");
  }
}

TEST(Lookups, AnInternalNameNeedsARuleThatNamesIt) {
  Document document{.default_allow = true};
  EXPECT_EQ(LookupUnder(document, "_db._tcp.a.svc.cluster.local"), "!private");
  document.egress.allow = {Must(Destination::Parse("0.0.0.0/0"))};
  EXPECT_EQ(LookupUnder(document, "_db._tcp.a.svc.cluster.local"), "!private");
  document.egress.allow = {Must(Destination::Parse("*.svc.cluster.local"))};
  EXPECT_EQ(LookupUnder(document, "_db._tcp.a.svc.cluster.local"), "egress.allow[0]");
}

RC_GTEST_PROP(Lookups, AGuestChoosesLittleOfAQueryUnderAnExactName, ()) {
  const std::string name =
      AnyMixOf({"_", "_abcdefgh", "ijklmnop", ".", "._tcp.", "._udp."}) + "a.test";
  const Policy policy{.rules = {{"allow", true, {.name = "a.test"}}}};
  if (DecideLookup(policy, name, RecordType::kSrv).allow)
    RC_ASSERT(name.size() <= std::string_view("_123456789012345._tcp.a.test").size());
  RC_ASSERT(DecideLookup(policy, name, RecordType::kTxt).allow == (name == "a.test"));
}

TEST(Lookups, ASuggestionHasOnlyRealDestinations) {
  Suggestion suggestion;
  suggestion.Add({.protocol = Protocol::kDns, .host = "_https._tcp.apt.test", .rule = "default"});
  suggestion.Add({.protocol = Protocol::kDns, .host = "1.2.0.192.in-addr.arpa", .rule = "default"});
  suggestion.Add({.protocol = Protocol::kDns, .host = "idle.test", .allow = true});
  suggestion.Add({.protocol = Protocol::kDns, .host = "seed.test", .method = "SRV", .allow = true});
  EXPECT_EQ(suggestion.Build().egress.allow,
            (std::vector<Destination>{{.name = "apt.test"}, {.name = "seed.test"}}));
}

}  // namespace
}  // namespace space::policy
