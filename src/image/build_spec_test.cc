#include "image/build_spec.h"

#include "support/results.h"

namespace space::image {
namespace {

BuildSpec WithContext(std::string digest) {
  const auto archive = std::make_shared<const Archive>(Archive{.digest = std::move(digest)});
  return {.source = BuildSpec::Source::kDockerfile, .inputs = {{.archive = archive}}};
}

TEST(BuildSpec, AReferenceIsNeverAnOptionOrAnotherTransport) {
  for (const char* good : {"python", "python:3.13", "registry.test:5000/a/b_c@sha256:0a"})
    EXPECT_THAT(CheckImageReference(good), IsOk()) << good;
  for (const char* bad : {"", "--help", "dir:/etc", "https://registry.test/a", "a b", "a\nRUN b"})
    EXPECT_THAT(CheckImageReference(bad), Fails(ErrorKind::kSchema)) << bad;
}

TEST(BuildSpec, FindsAReferencesRegistry) {
  EXPECT_EQ(RegistryOf("registry.test:5000/team/app:1"), "registry.test:5000");
  EXPECT_EQ(RegistryOf("team/app"), "");
  EXPECT_EQ(RegistryOf("python:3.13"), "");
}

TEST(BuildSpec, ALoginIsForOneNameAndPort) {
  EXPECT_THAT(Must(ParseRegistry("registry.test")).ports, testing::ElementsAre(443));
  BuildSpec spec{.image = "app", .logins = {{"*.registry.test", "me", "long enough"}}};
  EXPECT_THAT(CheckSpec(spec), Fails(ErrorKind::kSchema, "NAME:PORT"));
  spec.logins.front().registry = "registry.test:5000";
  EXPECT_THAT(CheckSpec(spec), IsOk());
}

TEST(BuildSpec, AJobHoldsNoPassword) {
  const BuildSpec spec{.image = "app", .logins = {{"registry.test", "me", "the password"}}};
  const std::string job = ToJson(DescribeJob(spec, {"stand-in"}));
  EXPECT_THAT(job, testing::HasSubstr("stand-in"));
  EXPECT_THAT(job, testing::Not(testing::HasSubstr("the password")));
}

TEST(BuildSpec, TheKeyFollowsWhatGoesIntoTheImage) {
  BuildSpec spec = WithContext("a");
  std::set<std::string> keys = {InputKey(spec, ""), InputKey(spec, "parent"),
                                InputKey(WithContext("b"), "")};
  spec.pull = spec.no_cache = true;
  spec.logins = {{"registry.test", "me", "the password"}};
  EXPECT_TRUE(keys.contains(InputKey(spec, "")));
  for (std::string* part : {&spec.target, &spec.dockerfile, &spec.dockerfile_text, &spec.image,
                            &spec.arguments["A"], &spec.inputs.front().folder}) {
    *part = "changed";
    EXPECT_TRUE(keys.insert(InputKey(spec, "")).second);
  }
}

TEST(BuildSpec, ReadsAConfigAsDockerDoes) {
  const auto read = [](std::string_view text) { return ReadConfig(Must(ParseJsonObject(text))); };
  EXPECT_EQ(Must(read(R"({"env": ["A=1", "A=b=c", "BARE", "=x"]})")).env,
            (Environment{{"A", "b=c"}}));
  EXPECT_THAT(read(R"({"user": "a\u0000b"})"), Fails(ErrorKind::kSchema, "user"));
  EXPECT_THAT(read(R"({"env": [1]})"), Fails(ErrorKind::kSchema, "env"));
}

}  // namespace
}  // namespace space::image
