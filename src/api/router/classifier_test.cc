#include "api/router/classifier.h"

#include "api/access/signer.h"
#include "api/router/route_table.h"
#include "support/property.h"

namespace space::api {
namespace {

using enum Dialect;
using Guest = std::tuple<Dialect, std::string, uint16_t>;

Match To(std::string target, http::Fields headers = {}, std::string method = "GET") {
  return ClassifyRequest(
      {.method = std::move(method), .target = std::move(target), .headers = std::move(headers)},
      {preview::Hosts("preview.test", 7878), "box.test"});
}

Guest GuestOf(const Match& match) { return {match.dialect, match.guest_id, match.guest_port}; }

const http::Fields kForEnvd = {{"e2b-sandbox-id", "abc"}, {"e2b-sandbox-port", "49983"}};

RC_GTEST_PROP(Classifier, ASandboxsHostNeverReachesAnApi, ()) {
  const std::string path =
      "/" + AnyMixOf({"v1/", "sandboxes", "health", "files", "metrics", "mcp", "/"});
  const SandboxId id = SandboxId::New();
  RC_ASSERT((GuestOf(To(path, {{"Host", StrCat("80-", id.uuid(), ".preview.test")}})) ==
             Guest{kPreview, id.str(), 80}));
  RC_ASSERT((GuestOf(To(path, {{"Host", "api.box.test"},
                               {"host", "80-ABC.Box.test.:7878"},
                               {"E2b-Sandbox-Id", "other"}})) == Guest{kPort, "abc", 80}));
  RC_ASSERT((GuestOf(To(path, {{"E2b-Sandbox-Id", "abc"}, {"E2b-Sandbox-Port", "80"}})) ==
             Guest{kPort, "abc", 80}));
}

TEST(Classifier, OnlyItsOwnDomainNamesASandbox) {
  for (const char* host : {"80-abc.other.test", "80-abc.x.box.test", "x-abc.box.test",
                           "80-.box.test", "80-a-b.box.test", "box.test"})
    EXPECT_EQ(To("/", {{"Host", host}}).dialect, kConsole) << host;
  EXPECT_EQ(GuestOf(To("/", {{"Host", "65536-abc.box.test"}})), (Guest{kPort, "abc", 0}));
}

TEST(Classifier, ThePathComesBeforeEnvdsHeaders) {
  EXPECT_EQ(To("/sandboxes/abc/connect", kForEnvd).dialect, kE2b);
  EXPECT_EQ(To("/v1/sandboxes", kForEnvd).dialect, kNative);
  EXPECT_EQ(GuestOf(To("/health", kForEnvd)), (Guest{kEnvd, "abc", 49983}));
  EXPECT_EQ(To("/health", {{"X-API-Key", "k"}}).dialect, kNative);
  EXPECT_EQ(To("/teams", {{"X-API-Key", "k"}}).dialect, kE2b);
  EXPECT_EQ(To("/teams", {{"Host", "api.box.test:443"}}).dialect, kE2b);
  EXPECT_EQ(To("/teams").dialect, kNative);
}

TEST(Classifier, ATokenOrASignatureCanStandForTheId) {
  const std::string token =
      Signer("key").MakeToken(TokenKind::kAccess, {"0123456789abcdef"}, "abc");
  EXPECT_EQ(GuestOf(To("/health", {{"X-Access-Token", token}})), (Guest{kEnvd, "abc", 49983}));
  EXPECT_EQ(GuestOf(To("/health", {{"X-Access-Token", "sat_"}})), (Guest{kEnvd, "", 49983}));
  EXPECT_EQ(GuestOf(To("/files?signature=x")), (Guest{kEnvd, "", 49983}));
}

TEST(Classifier, TheServersOwnPathsComeLast) {
  EXPECT_EQ(To("/metrics").dialect, kProbe);
  EXPECT_EQ(To("/metrics", kForEnvd).dialect, kEnvd);
  EXPECT_EQ(To("/mcp?x=%", {}, "POST").route->name, "POST /mcp");
  EXPECT_EQ(To("/mcp").route, nullptr);
  EXPECT_EQ(To("/sandboxes/metrics").route, nullptr);
}

// So no route hides another, and none is taken by another dialect.
TEST(Classifier, FindsEveryRoute) {
  for (const Dialect dialect : {kNative, kE2b, kEnvd, kMcp}) {
    for (const Route* route : RoutesOf(dialect)) {
      std::string path(route->pattern);
      std::erase_if(path, [](char c) { return c == '{' || c == '}' || c == '*'; });
      const Match match =
          To(path, dialect == kEnvd ? kForEnvd : http::Fields(), std::string(route->method));
      EXPECT_EQ(match.route, route) << route->name;
    }
  }
}

}  // namespace
}  // namespace space::api
