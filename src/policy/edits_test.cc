#include "policy/edits.h"

#include "support/results.h"

namespace space::policy {
namespace {

Result<Document> With(const Document& document, bool allow, std::string_view to) {
  return Edited(document, {allow, {Must(Destination::Parse(to))}});
}

TEST(Edits, AddOneRuleAndTakeBackItsOpposite) {
  Document document = Must(With(Must(With({}, true, "a.test")), true, "b.test"));
  document = Must(With(Must(With(document, true, "b.test")), false, "a.test"));
  EXPECT_EQ(document.egress.allow, std::vector<Destination>{{.name = "b.test"}});
  EXPECT_EQ(document.egress.deny, std::vector<Destination>{{.name = "a.test"}});
  EXPECT_TRUE(Must(With(document, true, "a.test")).egress.deny.empty());
}

TEST(Edits, RefuseARuleThatAnotherWouldOverride) {
  const Document denying = Must(With(Must(With({}, false, "*.a.test")), false, "b.test:22"));
  EXPECT_THAT(With(denying, true, "x.a.test"), Fails(ErrorKind::kConflict, "denies *.a.test"));
  EXPECT_THAT(With(denying, true, "b.test"), IsOk());
  const Document allowing = Must(With({.allow_first = true}, true, "x.a.test"));
  EXPECT_THAT(With(allowing, false, "*.a.test"), Fails(ErrorKind::kConflict, "allows x.a.test"));
  EXPECT_THAT(With(allowing, false, "x.a.test"), IsOk());
}

TEST(Edits, NeverMakeAPolicyThatCannotBeReadBack) {
  Document full{.profiles = std::vector<std::string>(kMaxProfiles, "p")};
  full.egress.allow.resize(kMaxDestinations, {.name = "a.test"});
  EXPECT_THAT(With(full, true, "b.test"), Fails(ErrorKind::kConflict, "already has 1000"));
  EXPECT_THAT(Edited(full, {true, {}, {"q"}}), Fails(ErrorKind::kConflict, "32 profiles"));
}

}  // namespace
}  // namespace space::policy
