#include "cli/requests/template_bodies.h"

#include "model/template_names.h"
#include "support/property.h"
#include "support/results.h"

namespace space::cli {
namespace {

using testing::MatchesRegex;

TEST(TagPath, TakesOnlyWhatStaysInsideItsPath) {
  EXPECT_EQ(Must(TagPath("app")), "/v1/templates/app/tags/latest");
  EXPECT_EQ(Must(TagPath("app:1.2")), "/v1/templates/app/tags/1.2");
  for (const char* name : {"", "a:", "..", "a:..", "a/b", "a?b", "a:b:c", "App"})
    EXPECT_THAT(TagPath(name), Fails(ErrorKind::kInvalid)) << name;
}

TEST(NameForImage, ReadsLikeTheImageAndDiffersForEach) {
  EXPECT_THAT(Must(NameForImage("python:3.13")), MatchesRegex("python-[0-9a-f]{12}:3\\.13"));
  EXPECT_THAT(Must(NameForImage("a.test:5000/team/app@sha256:ab")),
              MatchesRegex("app-[0-9a-f]{12}:latest"));
  EXPECT_NE(Must(NameForImage("a.test/app")), Must(NameForImage("b.test/app")));
  EXPECT_NE(Must(NameForImage("app:V1")), Must(NameForImage("app:v1")));
  for (const char* reference : {"", "app:", "a b", "https://a.test/app", "a.test/"})
    EXPECT_THAT(NameForImage(reference), Fails(ErrorKind::kInvalid)) << reference;
}

RC_GTEST_PROP(NameForImage, IsAlwaysATemplatesName, ()) {
  const Result<std::string> name = NameForImage(AnyMixOf({"base", ":", "/", "@", ".", "-", "A"}));
  if (name) RC_ASSERT(ParseTemplateName(*name) && TagPath(*name));
}

TEST(PossibleTemplates, AreTheShortNamesThatAreNotStages) {
  const auto names = [](const std::string& dockerfile) {
    return ToJson(PossibleTemplates(dockerfile, {{"GIVEN", "given"}}));
  };
  EXPECT_EQ(names("\xEF\xBB\xBF"
                  "from --platform=x mine:1 AS Base\r\nFROM base\nFROM a.test/theirs\n"
                  "COPY --from=tools /a /b\nARG A=unused\n"),
            R"(["mine:1","tools"])");
  EXPECT_EQ(names("ARG A=\"usual\"\nFROM \\\n ${A}"), R"(["given","usual"])");
}

TEST(CommandWords, AreAnArrayOrForAShell) {
  EXPECT_EQ(ToJson(CommandWords(R"(["/app", "-v"])")), R"(["/app","-v"])");
  EXPECT_EQ(ToJson(CommandWords("[ -e /ready ]")), R"(["/bin/sh","-c","[ -e /ready ]"])");
}

TEST(ImageCommand, IsWhatDockerWouldRun) {
  const json::object config =
      Must(ParseJsonObject(R"({"entrypoint": ["init", "--"], "cmd": ["serve"]})"));
  EXPECT_THAT(ImageCommand(config, std::nullopt, {}), ElementsAre("init", "--", "serve"));
  EXPECT_THAT(ImageCommand(config, "sh", {}), ElementsAre("sh"));
  EXPECT_THAT(ImageCommand(config, "", {"test"}), ElementsAre("test"));
  EXPECT_THAT(ImageCommand(config, std::nullopt, {"test"}), ElementsAre("init", "--", "test"));
}

TEST(BuildBody, HasOnlyWhatWasTyped) {
  BuildArguments typed;
  EXPECT_THAT(BuildBody(typed), Fails(ErrorKind::kInvalid, "-t NAME"));
  typed = {.names = {"app", "other:2", "app:v1", "app:latest"}, .build_args = {"A=b=c"}};
  EXPECT_EQ(ToJson(Must(BuildBody(typed))),
            R"({"name":"app","tags":["latest","v1"],"build_args":{"A":"b=c"}})");
  typed.names.emplace_back("no spaces");
  EXPECT_FALSE(BuildBody(typed));
}

TEST(VolumeUse, IsANameAPathAndAMode) {
  EXPECT_FALSE(BoolAt(Must(VolumeUse("data:/mnt")), "read_only"));
  EXPECT_TRUE(BoolAt(Must(VolumeUse("data:/mnt:ro")), "read_only"));
  EXPECT_THAT(VolumeUse("./src:/src"), Fails(ErrorKind::kInvalid, "--copy"));
  for (const char* text : {"data", "data:mnt", ":/mnt", "data:/mnt:z", "data:/mnt:ro:x"})
    EXPECT_THAT(VolumeUse(text), Fails(ErrorKind::kInvalid)) << text;
}

}  // namespace
}  // namespace space::cli
