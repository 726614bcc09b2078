// The first tests follow the table of rules in docs/reference/network.md, row by row.
#include "policy/policy.h"

#include "policy/paths.h"
#include "support/property.h"
#include "support/results.h"

namespace space::policy {
namespace {

using enum Traffic;

Rule MakeRule(bool allow, std::string_view to, std::vector<std::string> methods,
              std::string prefix) {
  Rule rule{allow ? "allow" : "deny", allow, Must(Destination::Parse(to))};
  rule.to.methods = std::move(methods);
  rule.to.path_prefix = std::move(prefix);
  return rule;
}
Rule Allow(std::string_view to, std::vector<std::string> methods = {}, std::string prefix = "") {
  return MakeRule(true, to, std::move(methods), std::move(prefix));
}
Rule Deny(std::string_view to, std::vector<std::string> methods = {}, std::string prefix = "") {
  return MakeRule(false, to, std::move(methods), std::move(prefix));
}

Attempt Ask(const std::string& host, uint16_t port, Traffic traffic = kRequest) {
  const std::optional<Address> address = Address::Parse(host);
  return {address ? "" : host, address, port, traffic, "GET", "/"};
}
Attempt Request(std::string method, std::string path) {
  return {"a.test", std::nullopt, 443, kRequest, std::move(method), std::move(path)};
}
Attempt ResolvedTo(std::string_view address, Attempt attempt) {
  attempt.address = Address::Parse(address);
  return attempt;
}

std::string Carried(const Policy& policy, const std::string& host, uint16_t port) {
  std::vector<std::string> kinds;
  for (const auto& [traffic, name] :
       {std::pair{kRequest, "http"}, {kUnreadTls, "tls"}, {kOther, "tcp"}, {kUdp, "udp"}}) {
    if (policy.Route(Ask(host, port, traffic)).allow) kinds.emplace_back(name);
  }
  return Join(kinds, " ");
}

TEST(Policy, AllowsNothingAsItIsMade) {
  EXPECT_FALSE(Policy().AllowsAnything());
  EXPECT_FALSE(Policy{{Deny("a.test")}}.AllowsAnything());
  EXPECT_EQ(Carried({}, "a.test", 443) + Carried({}, "203.0.113.1", 443), "");
}

TEST(Policy, ANameWithNoPortsIsForTheWeb) {
  const Policy policy{{Allow("a.test")}};
  EXPECT_EQ(Carried(policy, "a.test", 80), "http tls");
  EXPECT_EQ(Carried(policy, "a.test", 443), "http tls");
  EXPECT_EQ(Carried(policy, "a.test", 22), "");
  EXPECT_EQ(Carried(policy, "b.a.test", 443), "");
}

TEST(Policy, ANamedPortCarriesAnyTcpUnlessItIsTheWebs) {
  Policy policy{{Allow("a.test:22"), Allow("a.test:443")}};
  EXPECT_EQ(Carried(policy, "a.test", 22), "http tls tcp");
  EXPECT_EQ(Carried(policy, "a.test", 443), "http tls");
  EXPECT_EQ(Carried(policy, "a.test", 80), "");
  policy.exemptions = {Allow("a.test").to};
  EXPECT_EQ(Carried(policy, "a.test", 443), "http tls tcp");
  EXPECT_EQ(Carried(policy, "a.test", 80), "");
}

TEST(Policy, AnAddressCarriesAnythingAndAllowsNoName) {
  const Policy policy{{Allow("203.0.113.0/24"), Allow("192.0.2.1:53")}};
  EXPECT_EQ(Carried(policy, "203.0.113.9", 80), "http tls tcp udp");
  EXPECT_EQ(Carried(policy, "192.0.2.1", 53), "http tls tcp udp");
  EXPECT_EQ(Carried(policy, "192.0.2.1", 54), "");
  EXPECT_EQ(Carried(policy, "a.test", 443), "");
  const Verdict verdict = policy.Route(ResolvedTo("203.0.113.9", Ask("a.test", 443)));
  EXPECT_TRUE(verdict.allow);
  EXPECT_FALSE(verdict.by_name);
}

TEST(Policy, AnAllowedNameIsLookedUpWhateverAddressTheGuestChose) {
  const Verdict verdict =
      Policy{{Allow("a.test")}}.Route(ResolvedTo("192.0.2.1", Ask("a.test", 443)));
  EXPECT_TRUE(verdict.allow && verdict.by_name);
}

TEST(Policy, MethodsAndAPrefixAllowOnlyRequestsThatMatch) {
  const Policy policy{{Allow("a.test:443", {"GET"}, "/repos")}};
  EXPECT_TRUE(policy.Route(Request("GET", "/repos/x")).allow);
  EXPECT_FALSE(policy.Route(Request("get", "/repos/x")).allow);
  EXPECT_FALSE(policy.Route(Request("PUT", "/repos/x")).allow);
  EXPECT_FALSE(policy.Route(Request("GET", "/repos/../x")).allow);
  EXPECT_EQ(Carried(policy, "a.test", 443), "");
  EXPECT_TRUE(policy.Route(Ask("a.test", 443, kUndecided)).allow);
}

TEST(Policy, ADenialCoversEveryProtocolAndWhatResolvesToIt) {
  const Policy policy{{Deny("a.test"), Deny("b.test:22"), Deny("192.0.2.0/24")}, true};
  EXPECT_EQ(Carried(policy, "a.test", 22) + Carried(policy, "b.test", 22), "");
  EXPECT_EQ(Carried(policy, "b.test", 23), "http tls tcp");
  EXPECT_EQ(policy.Route(ResolvedTo("203.0.113.1", Ask("a.test", 443))).rule, "deny");
  for (const char* address : {"192.0.2.1", "64:ff9b::192.0.2.1", "2002:c000:201::1"})
    EXPECT_EQ(policy.Decide(ResolvedTo(address, Ask("c.test", 443))).rule, "deny") << address;
  EXPECT_EQ(Carried({{Deny("0.0.0.0/0")}, true}, "2001:db8::1", 443), "");
}

TEST(Policy, ADenialOfRequestsCoversWhatCannotBeRead) {
  const Policy policy{
      {Deny("a.test", {"DELETE"}, "/admin"), Allow("a.test:8080"), Allow("a.test")}};
  EXPECT_FALSE(policy.Route(Request("delete", "/Admin/x")).allow);
  EXPECT_FALSE(policy.Route(Request("DELETE", "/x/../y")).allow);
  EXPECT_TRUE(policy.Route(Request("DELETE", "/administrator")).allow);
  EXPECT_TRUE(policy.Route(Request("GET", "/admin")).allow);
  EXPECT_EQ(Carried(policy, "a.test", 8080), "http");
}

TEST(Policy, ADefaultOfAllowIsForTcp) {
  Policy policy{.default_allow = true};
  EXPECT_EQ(Carried(policy, "203.0.113.1", 443), "http tls tcp");
  EXPECT_EQ(policy.Route(Ask("203.0.113.1", 123, kUdp)).rule, "udp");
  policy.rules = {Deny("a.test")};
  EXPECT_EQ(Carried(policy, "203.0.113.1", 443), "http tls");
  EXPECT_EQ(Carried(policy, "203.0.113.1", 22), "http tls tcp");
}

TEST(Policy, TlsGoesUnreadOnlyIfItIsExemptOrAnAddressAllowsIt) {
  Policy policy{{Deny("no.test"), Allow("192.0.2.1")},
                true,
                Interception::kAlways,
                {Allow("pinned.test:443").to, Allow("203.0.113.1").to}};
  const auto tls = [](const std::string& host) { return Ask(host, 443, kUnreadTls); };
  EXPECT_TRUE(policy.Terminates(tls("a.test")));
  EXPECT_FALSE(policy.Route(tls("a.test")).allow);
  EXPECT_FALSE(policy.Terminates(tls("pinned.test")));
  EXPECT_TRUE(policy.Route(tls("pinned.test")).allow);
  EXPECT_TRUE(policy.Terminates(Ask("pinned.test", 8443, kUnreadTls)));
  EXPECT_TRUE(policy.Route(tls("192.0.2.1")).allow);
  EXPECT_EQ(policy.Route(tls("192.0.2.2")).rule, "no-sni");
  // It would be dialled by its name, so the guest's address cannot exempt it.
  EXPECT_TRUE(policy.Terminates(ResolvedTo("203.0.113.1", tls("a.test"))));

  policy.interception = Interception::kToExplain;
  EXPECT_FALSE(policy.Terminates(tls("a.test")));
  EXPECT_TRUE(policy.Terminates(tls("no.test")));
  policy.interception = Interception::kNever;
  EXPECT_FALSE(policy.Terminates(tls("no.test")));
}

RC_GTEST_PROP(Policy, TheDialerAllowsWhatTheGatewayRoutes, ()) {
  Policy policy{.default_allow = AnyBelow(2) == 0};
  for (const bool allow : {false, true}) {
    for (uint64_t left = AnyBelow(3); left > 0; --left) {
      policy.rules.push_back(MakeRule(allow,
                                      AnyOneOf({"b.a.test", "*.a.test", "192.0.2.1", "0.0.0.0/0"}) +
                                          AnyOneOf({"", ":22", ":80"}),
                                      {}, AnyOneOf({"", "", "/x"})));
    }
  }
  const Attempt asked{AnyOneOf({"b.a.test", "c.test", ""}),
                      Address::Parse(AnyOneOf({"192.0.2.1", "192.0.2.2"})),
                      static_cast<uint16_t>(AnyBelow(2) == 0 ? 22 : 80),
                      static_cast<Traffic>(AnyBelow(3)),
                      "GET",
                      AnyOneOf({"/", "/x"})};
  const Verdict verdict = policy.Route(asked);
  const Attempt dialled = verdict.by_name ? Attempt{asked.name, std::nullopt, asked.port}
                                          : Attempt{"", asked.address, asked.port};
  RC_ASSERT(!verdict.allow || policy.Decide(dialled).allow);
}

TEST(Paths, APrefixMatchesWholeSegments) {
  for (const char* path : {"/a/b", "/a/b/", "/a/b/c", "/a/b/c%2Fd", "/a/b/..c", "/a/b/100%"})
    EXPECT_TRUE(IsSurelyUnder(path, "/a/b") && IsPerhapsUnder(path, "/a/b")) << path;
  for (const char* path : {"/", "/a", "/a/bc", "/c/a/b"})
    EXPECT_FALSE(IsSurelyUnder(path, "/a/b") || IsPerhapsUnder(path, "/a/b")) << path;
  EXPECT_TRUE(IsSurelyUnder("/../x", ""));
}

TEST(Paths, WhatServersReadDifferentlyIsOnlyPerhapsUnder) {
  for (const char* path : {"/A/b",
                           "//a//b",
                           "/%61/b",
                           "/a%2fb",
                           "/a;x/b",
                           "/a/b;x",
                           "/x/../a/b",
                           "/a/b/..",
                           "/a/b/./",
                           "/a/b/%2e%2E/c",
                           "/a/b/%252e%252e/c",
                           "/a/b/%25252e%25252e",
                           "/a/b/..;/c",
                           "/a/b/..%2fc",
                           "/a/b/..%20/c",
                           "/a/b/\\..",
                           "/a/b/%5c",
                           "/a/b/%00",
                           "/a/b/%c0%ae",
                           "/a/b/%u002e",
                           "*"}) {
    EXPECT_FALSE(IsSurelyUnder(path, "/a/b")) << path;
    EXPECT_TRUE(IsPerhapsUnder(path, "/a/b")) << path;
  }
}

TEST(Paths, APrefixIsAPlainPath) {
  for (const char* text : {"/", "/a/b/", "/@scope%2fname"}) EXPECT_TRUE(IsPathPrefix(text)) << text;
  for (const char* text : {"", "a", "/a?b", "/a#b", "/a/*", "/a b", "/a/..", "/é"})
    EXPECT_FALSE(IsPathPrefix(text)) << text;
}

}  // namespace
}  // namespace space::policy
