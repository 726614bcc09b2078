#include "model/template_names.h"

#include "support/results.h"

namespace space {
namespace {

TEST(TemplateNames, GetTheTagLatest) {
  EXPECT_EQ(Must(ParseTemplateName("my-app_2.x")), "my-app_2.x:latest");
  EXPECT_EQ(Must(ParseTemplateName("python:3.13")), "python:3.13");
  EXPECT_EQ(Must(ParseTemplateName("a:default")), "a:default");
  EXPECT_THAT(ParseTemplateName(std::string(128, 'a')), IsOk());
}

TEST(TemplateNames, AreNeverAPathADigestOrHidden) {
  for (const char* text :
       {"", ":", "a:", ":a", "a:b:c", "A", "a/b", "..", ".cache", "a:.b", "a b", "a@sha256:00"})
    EXPECT_THAT(ParseTemplateName(text), Fails(ErrorKind::kSchema, Quote(text)));
  EXPECT_THAT(ParseTemplateName(std::string(129, 'a')), Fails(ErrorKind::kSchema));
}

TEST(TemplateNames, LatestAndDefaultAreOneTag) {
  for (const char* name : {"a", "a:latest", "a:default"})
    EXPECT_EQ(CanonicalName(name), "a:latest");
  for (const char* name : {"a:", "a:v1", "a:default2"}) EXPECT_EQ(CanonicalName(name), name);
}

TEST(TemplateNames, ADigestIsNoTag) {
  EXPECT_EQ(NameIn("a@sha256:00"), "a");
  EXPECT_EQ(TagIn("a@sha256:00"), "");
  EXPECT_EQ(TagIn("a:v1"), "v1");
}

TEST(TemplateNames, ADigestNeedsTwelveDigits) {
  EXPECT_TRUE(MatchesDigest("sha256:0123456789abcdef", "sha256:0123456789ab"));
  EXPECT_FALSE(MatchesDigest("sha256:0123456789abcdef", "sha256:0123456789a"));
  EXPECT_FALSE(MatchesDigest("sha256:0123456789abcdef", "sha256:0123456789ac"));
}

TEST(TemplateNames, TwoSnapshotsOfOneImageHaveDifferentDigests) {
  EXPECT_NE(DigestOf({.manifest = "one", .template_digest = "sha256:00"}),
            DigestOf({.manifest = "two", .template_digest = "sha256:00"}));
}

}  // namespace
}  // namespace space
