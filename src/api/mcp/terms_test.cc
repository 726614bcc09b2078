#include "api/mcp/terms.h"

#include "support/json_text.h"

namespace space::api::mcp {
namespace {

const std::string kAllows =
    "'network_policy': {'egress': {'default_action': 'deny', 'allow': [{'domain': 'a.test'}]}}";

Result<Terms> Of(const std::string& members) {
  return Terms::Of({{"space-sandbox", ToJson(Object('{' + members + '}'))}});
}

SandboxSpec SpecOf(const std::string& members) {
  return Must(Must(Of(members)).ToSpec({.shape = kSmallestShape}));
}

TEST(McpTerms, GiveNothingByDefault) {
  const SandboxSpec spec = Must(Must(Terms::Of({})).ToSpec({.shape = kSmallestShape}));
  EXPECT_EQ(policy::DocumentToJson(spec.network.policy), policy::DocumentToJson({}));
  EXPECT_TRUE(spec.network.placeholders.empty());
  EXPECT_TRUE(Must(Of("")).Cover(spec));
}

TEST(McpTerms, CoverOnlyWhatWasMadeUnderThem) {
  const std::vector<std::string> all = {"",
                                        kAllows,
                                        "'template': 'app'",
                                        "'env': {'A': 'b'}",
                                        "'metadata': {'agent': 'a'}",
                                        "'secrets': [{'name': 'A'}]",
                                        "'secrets': [{'name': 'A', 'hosts': ['a.test']}]"};
  for (const std::string& ours : all) {
    EXPECT_FALSE(Must(Of(ours)).Cover(SandboxSpec())) << ours;
    for (const std::string& theirs : all)
      EXPECT_EQ(Must(Of(ours)).Cover(SpecOf(theirs)), ours == theirs) << ours << " / " << theirs;
  }
}

TEST(McpTerms, DoNotDependOnSizeOrSpelling) {
  EXPECT_TRUE(Must(Of("'env': {'A': '1', 'B': '2'}, 'secrets': [], 'resources': {'vcpu': 2}"))
                  .Cover(SpecOf("'idle_timeout': '1h', 'env': {'B': '2', 'A': '1'}")));
}

TEST(McpTerms, NoticeAChangeOfPolicy) {
  const Terms terms = Must(Of(kAllows));
  SandboxSpec spec = SpecOf(kAllows);
  EXPECT_TRUE(terms.HasPolicyOf(spec));
  spec.network.policy.default_allow = true;
  EXPECT_FALSE(terms.HasPolicyOf(spec));
  EXPECT_TRUE(terms.Cover(spec));
}

TEST(McpTerms, NameWhatIsWrong) {
  EXPECT_THAT(Of("'allow': ['a.test']"), Fails(ErrorKind::kInvalid, "Space-Sandbox: allow"));
  EXPECT_THAT(Of("'snapshot': 'snap_1'"), Fails(ErrorKind::kInvalid, "snapshot"));
  EXPECT_THAT(Of("'metadata': {'mcp': 'x'}"), Fails(ErrorKind::kInvalid, "the server's own"));
  for (const std::string& header :
       {std::string(), std::string("=?base64?!?="), std::string(kMaxTermsBytes, ' ') + "{}"}) {
    EXPECT_THAT(Terms::Of({{"Space-Sandbox", header}}), Fails(ErrorKind::kInvalid));
  }
}

}  // namespace
}  // namespace space::api::mcp
