#include "policy/asking.h"

#include "policy/edits.h"
#include "support/property.h"
#include "support/results.h"

namespace space::policy {
namespace {

Attempt GetAt(const std::string& host, uint16_t port = 443) {
  const std::optional<Address> address = Address::Parse(host);
  return {address ? "" : host, address, port, Traffic::kRequest, "GET", "/"};
}

TEST(Asking, IsOnlyForPublicPlacesThatNoRuleCovers) {
  Document document{.egress = {{{.name = "yes.test"}}, {{.name = "no.test"}}}, .ask = 1s};
  for (const bool allow_first : {false, true}) {
    document.allow_first = allow_first;
    const Policy policy = Must(Compile(document, {}, false));
    for (const char* host : {"other.test", "203.0.113.1"}) EXPECT_TRUE(MayAsk(policy, GetAt(host)));
    for (const char* host : {"yes.test", "no.test", "10.0.0.1", "127.0.0.1", "a.internal", ""})
      EXPECT_FALSE(MayAsk(policy, GetAt(host))) << host;
    EXPECT_FALSE(MayAsk(policy, {"other.test", std::nullopt, 443, Traffic::kOther}));
    EXPECT_FALSE(MayAsk(policy, {"", Address::Parse("203.0.113.1"), 123, Traffic::kUdp}));
  }
  EXPECT_FALSE(MayAsk({}, GetAt("other.test")));
}

RC_GTEST_PROP(Asking, AnApprovalBeatsNoRuleAndAllowingForGoodWorks, ()) {
  Document document{.allow_first = AnyBelow(2) == 0};
  if (AnyBelow(4) > 0) document.ask = 1s;
  for (uint64_t left = AnyBelow(4); left > 0; --left) {
    Destination to = Must(Destination::Parse(
        AnyOneOf({"a.test", "a.test:22", "*.a.test", "203.0.113.0/24", "203.0.113.1:443"})));
    if (AnyBelow(4) == 0) to.methods = {AnyOneOf({"GET", "POST"})};
    (AnyBelow(2) == 0 ? document.egress.allow : document.egress.deny).push_back(to);
  }
  const Policy policy = Must(Compile(document, {}, false));
  Attempt attempt = GetAt(AnyOneOf({"a.test", "b.a.test", "203.0.113.1"}), AnyBelow(2) ? 22 : 443);
  attempt.traffic = static_cast<Traffic>(AnyBelow(4));
  const Verdict plain = policy.Route(attempt);
  Attempt approved = attempt;
  approved.approved = true;
  RC_ASSERT(policy.Route(approved).allow == (plain.allow || MayAsk(policy, attempt)));
  if (!MayAsk(policy, attempt)) return;
  RC_ASSERT(plain.rule == kDefaultRule);
  const Document edited = Must(Edited(document, {true, {RuleFor(attempt)}}));
  RC_ASSERT(Must(Compile(edited, {}, false)).Route(attempt).allow);
}

}  // namespace
}  // namespace space::policy
