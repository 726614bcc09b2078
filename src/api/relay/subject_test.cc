#include "api/relay/subject.h"

#include "api/relay/placement_request.h"
#include "api/relay/relay_header.h"
#include "api/router/classifier.h"
#include "api/router/route_table.h"
#include "support/json_text.h"
#include "support/property.h"

namespace space::api::relay {
namespace {

const std::string kUuid = "0190a000-0000-7000-8000-00000000abcd";
const std::string kBox = "sbx_" + kUuid;
const std::string kE2bBox = "0190a00000007000800000000000abcd";

Subject Of(std::string method, std::string target, http::Fields headers = {}) {
  const http::Head head{
      .method = std::move(method), .target = std::move(target), .headers = std::move(headers)};
  return SubjectOf(head, ClassifyRequest(head, {preview::Hosts("preview.test", 7878), "e2b.test"}));
}

// With `first` for its first parameter.
std::string PathFor(std::string_view pattern, const std::string& first) {
  std::string path(pattern);
  for (std::string value = first; path.find('{') != std::string::npos; value = "1")
    path.replace(path.find('{'), path.find('}') - path.find('{') + 1, value);
  return path;
}

TEST(Subject, EveryRouteOfASandboxGoesToItsOwner) {
  size_t checked = 0;
  const auto check = [&](const Route& route, const std::string& id) {
    if (route.pattern.find("/sandboxes/{") == std::string_view::npos) return;
    const Subject subject = Of(std::string(route.method), PathFor(route.pattern, id));
    EXPECT_EQ(subject.owner, kSandbox) << route.pattern;
    EXPECT_EQ(subject.id, kBox) << route.pattern;
    ++checked;
  };
  for (const Route* route : RoutesOf(Dialect::kNative)) check(*route, kBox);
  for (const Route* route : RoutesOf(Dialect::kE2b)) check(*route, kE2bBox);
  EXPECT_GT(checked, 50U);
}

TEST(Subject, IsReadFromThePath) {
  const std::tuple<std::string, std::string, Owner, std::string> cases[] = {
      {"POST", "/v1/sandboxes", kNewSandbox, ""},
      {"POST", "/api/v1/sandboxes", kNewSandbox, ""},
      {"POST", "/v2/sandboxes", kNewSandbox, ""},
      {"GET", "/v1/sandboxes?label=a", kAnyWorker, ""},
      {"GET", "/v1/sandboxes/%73bx_" + kUuid, kSandbox, kBox},
      {"POST", "/v1/sandboxes/" + kBox + ":of_a_later_release", kSandbox, kBox},
      {"GET", "/v1/sandboxes/nonsense", kAnyWorker, ""},
      {"GET", "/v1/operations/op_" + kUuid, kOperation, "op_" + kUuid},
      {"GET", "/v1/sessions/proc_" + kUuid + "/events", kSession, "proc_" + kUuid},
      {"POST", "/v1/volumes/data/files:list", kVolume, "data"},
      {"PUT", "/volumecontent/vol_" + kUuid + "/file", kVolume, "vol_" + kUuid},
      {"POST", "/v1/builds", kNewBuild, ""},
      {"POST", "/v3/templates", kNewBuild, ""},
      {"GET", "/templates/app/builds/" + kUuid + "/status", kBuild,
       BuildId::FromUuid(kUuid)->str()},
      {"GET", "/files?path=/a&signature=v1_x", kSignedUrl, ""},
      {"POST", "/mcp", kToolCall, ""},
      {"GET", "/v1/secrets", kAnyWorker, ""},
      {"OPTIONS", "*", kAnyWorker, ""}};
  for (const auto& [method, target, kind, id] : cases) {
    EXPECT_EQ(Of(method, target).owner, kind) << target;
    EXPECT_EQ(Of(method, target).id, id) << target;
  }
}

TEST(Subject, AHostOrAHeaderComesBeforeThePath) {
  EXPECT_EQ(Of("POST", "/v1/sandboxes", {{"Host", "80-" + kUuid + ".preview.test:1"}}),
            (Subject{kSandbox, kBox}));
  const Subject inside{kSandbox, kBox};
  EXPECT_EQ(Of("GET", "/metrics", {{"Host", "80-" + kE2bBox + ".e2b.test"}}), inside);
  EXPECT_EQ(Of("POST", "/process.Process/Start", {{"E2b-Sandbox-Id", kE2bBox}}), inside);
  EXPECT_EQ(Of("GET", "/no/such/route", {{"E2b-Sandbox-Id", kE2bBox}}), inside);
}

RC_GTEST_PROP(Subject, NamesOnlyWhatIsHarmlessInALog, ()) {
  const Subject subject =
      Of(AnyOneOf({"GET", "POST"}),
         AnyOneOf({"/v1/sandboxes/", "/v1/volumes/", "/v1/sessions/", "/sandboxes/", "/"}) +
             AnyMixOf({kBox, kE2bBox, "%0a", "%00", ":", "/"}));
  RC_ASSERT(Printable(subject.id) == subject.id);
  RC_ASSERT((subject.owner != kSandbox || subject.id == kBox));
}

ToolCall CallWith(const std::string& params, const http::Fields& headers = {}) {
  return ToolCallOf(headers, ToJson(Object("{'jsonrpc': '2.0', 'id': 1, 'method': 'tools/call', "
                                           "'params': " +
                                           params + '}')));
}

TEST(ToolCall, GoesToItsSandbox) {
  const std::string id = SandboxId::New().str();
  EXPECT_EQ(CallWith("{'name': 'read_file', 'arguments': {'sandbox': '" + id + "'}}").subject,
            (Subject{kSandbox, id}));
  EXPECT_EQ(CallWith("{'name': 'read_file', 'arguments': {'sandbox': 'x'}}").subject.owner,
            kAnyWorker);
  EXPECT_EQ(ToolCallOf({}, "{").subject.owner, kAnyWorker);
}

TEST(ToolCall, ACreateIsPlacedByItsTerms) {
  const std::string create = "{'name': 'create_sandbox'}";
  EXPECT_EQ(CallWith(create).subject.owner, kNewSandbox);
  EXPECT_EQ(CallWith(create).create, Object("{'template': 'code-interpreter-v1'}"));
  const json::object terms = Object("{'template': 'app', 'resources': {'memory_mib': 768}}");
  EXPECT_EQ(CallWith(create, {{"Space-Sandbox", ToJson(terms)}}).create, terms);
  EXPECT_EQ(CallWith(create, {{"Space-Sandbox", "{"}}).subject.owner, kAnyWorker);
}

TEST(PlacementRequest, IsReadFromEitherDialect) {
  EXPECT_EQ(PlacementRequestOf(
                Dialect::kNative,
                Object("{'template': 'app:v2', 'runtime': 'fc', 'resources': {'memory_mib': 768},"
                       "'volumes': [{'volume': 'a', 'read_only': true}, 7, {'volume': 'b'}]}")),
            (PlacementRequest{.name = "app",
                              .tag = "v2",
                              .memory_mib = 768,
                              .runtimes = {"firecracker"},
                              .volume = "b"}));
  EXPECT_EQ(PlacementRequestOf(Dialect::kE2b, Object("{'templateID': 'App', 'memoryMB': -1}")),
            PlacementRequest{.name = "app"});
  EXPECT_EQ(PlacementRequestOf(Dialect::kNative,
                               Object("{'template': 1, 'resources': [], 'volumes': {}}")),
            PlacementRequest());
}

TEST(Notes, SurviveTheHeaderAndWordsOfLaterReleases) {
  const RelayRequestHeader request{"::1", true, SandboxId::Parse(kBox).value(), 512, kUuid};
  EXPECT_EQ(RelayRequestHeader::Parse(request.ToString() + " later=1"), request);
  EXPECT_EQ(RelayRequestHeader::Parse(RelayRequestHeader{.id = "a secure"}.ToString()),
            RelayRequestHeader());
  const RelayResponseHeader response{.departed = true, .known = true};
  EXPECT_EQ(RelayResponseHeader::Parse("later " + response.ToString()), response);
}

}  // namespace
}  // namespace space::api::relay
