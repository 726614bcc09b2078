#include "api/e2b/requests.h"

#include "support/json_text.h"
#include "support/property.h"

namespace space::api::e2b {
namespace {

Result<sandbox::Creation> Create(std::string_view members, std::string_view id = "base") {
  runtime::BuiltinTemplates templates;
  templates.Add({.name = "base", .image = std::make_shared<runtime::GuestImage>()});
  return ParseCreate(Object(StrCat("{'templateID': '", id, '\'', members, '}')), templates);
}

TEST(E2bRequests, ACreateHasE2bsDefaults) {
  const SandboxSpec spec = Must(Create("", "base:default")).spec;
  EXPECT_EQ(spec.template_reference, "base");
  EXPECT_EQ(spec.lifetime.span, 300s);
  EXPECT_EQ(spec.lifetime.action, EndAction::kDelete);
  EXPECT_FALSE(spec.wakes_on_use);
  EXPECT_TRUE(spec.ingress.is_public);
  EXPECT_TRUE(spec.network.policy.default_allow);
}

TEST(E2bRequests, ACreateTakesItsOptions) {
  const SandboxSpec spec = Must(Create(R"(, 'timeout': 9, 'autoPause': true, 'cpuCount': 2,
    'autoResume': {'enabled': true}, 'secure': false, 'envVars': {'A': 'b'}, 'volumeMounts': [],
    'network': {'allowPublicTraffic': false, 'maskRequestHost': 'a.test:${PORT}'})"))
                               .spec;
  EXPECT_EQ(spec.lifetime.span, 9s);
  EXPECT_EQ(spec.lifetime.action, EndAction::kSuspend);
  EXPECT_TRUE(spec.wakes_on_use);
  EXPECT_EQ(spec.shape.vcpu, 2U);
  EXPECT_EQ(spec.env.at("A"), "b");
  EXPECT_FALSE(spec.ingress.is_public);
  EXPECT_EQ(Must(Create(", 'autoPause': true, 'autoPauseMemory': false")).spec.lifetime.action,
            EndAction::kShutDown);
  EXPECT_EQ(Must(Create("", "Saved")).saved_template, "saved:default");
}

TEST(E2bRequests, VolumeMountsAreWritable) {
  const SandboxSpec spec = Must(Create(", 'volumeMounts': [{'name': 'a', 'path': '/b'}]")).spec;
  ASSERT_EQ(spec.volumes.size(), 1U);
  EXPECT_EQ(spec.volumes[0].name, "a");
  EXPECT_EQ(spec.volumes[0].path, "/b");
  EXPECT_FALSE(spec.volumes[0].read_only);
  EXPECT_THAT(Create(", 'volumeMounts': [{'name': 'a'}]"), Fails(kSchema));
}

TEST(E2bRequests, ACreateIgnoresNothing) {
  for (const char* member :
       {", 'iam': {'tokens': {'a': {}}}", ", 'pausedRetentionSeconds': 3600",
        ", 'network': {'httpsPorts': [1]}", ", 'network': {'exposeLocalhostPorts': false}"})
    EXPECT_THAT(Create(member), Fails(kUnsupported, "not supported")) << member;
  for (const char* member : {", 'timeout': -1", ", 'misspelt': 1", ", 'network': {'denyout': []}",
                             ", 'network': {'maskRequestHost': 'a b'}"})
    EXPECT_THAT(Create(member), Fails(kSchema)) << member;
  EXPECT_THAT(Create(", 'memoryMB': 1024", "saved"), Fails(kSchema, "fixed by the snapshot"));
  EXPECT_THAT(Create("", "mcp-gateway"), Fails(kUnsupported));
}

std::string Encoded(const std::string& text) { return http::FormatQuery({{"", text}}).substr(2); }

RC_GTEST_PROP(E2bRequests, AMetadataFilterIsDecodedAsClientsEncodeIt, ()) {
  std::string text = AnyMixOf({"&", "=", "%", "%20", "+", " "});
  std::erase(text, '\0');
  const std::string twice = Encoded(Encoded(text));
  const Filter filter = Must(ParseFilter({{"metadata", StrCat(twice, '=', twice, "&a=b")}}));
  RC_ASSERT(filter.labels.size() == 2U);
  RC_ASSERT(filter.labels[0].name == text);
  RC_ASSERT(filter.labels[0].value.value_or("(none)") == text);
}

TEST(E2bRequests, AMetadataFilterThatWasNotEncodedIsTakenAsItIs) {
  for (const std::string text : {"100%", "%zz", "a+b"})
    EXPECT_EQ(Must(ParseFilter({{"metadata", "a=" + text}})).labels.at(0).value, text);
}

TEST(E2bRequests, AFilterThatIsNotUnderstoodIsRefused) {
  EXPECT_FALSE(Must(ParseFilter({{"state", "paused"}})).running);
  EXPECT_TRUE(Must(ParseFilter({{"state", "paused"}, {"state", "running"}})).running);
  for (const auto& field : http::Fields{{"state", "running,gone"},
                                        {"order", "up"},
                                        {"metadata", "a"},
                                        {"startedAfter", "today"}})
    EXPECT_FALSE(ParseFilter({field})) << field.first;
}

}  // namespace
}  // namespace space::api::e2b
