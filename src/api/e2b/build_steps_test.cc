#include "api/e2b/build_steps.h"

#include <algorithm>

#include "support/property.h"
#include "support/results.h"

namespace space::api::e2b {
namespace {

Result<image::BuildSpec> OnBase(std::string_view steps) {
  return ParseBuild(
      Must(ParseJsonObject(StrCat(R"({"fromImage": "e2bdev/base", "steps": [)", steps, "]}"))),
      "nonce");
}

TEST(BuildSteps, TheDefaultImageIsTheBaseTemplate) {
  const image::BuildSpec spec = Must(OnBase(""));
  EXPECT_EQ(spec.parent, "base");
  EXPECT_EQ(spec.dockerfile_text, "FROM scratch\nUSER user\nWORKDIR /home/user\n");
}

TEST(BuildSteps, ARunAsAnotherUserSwitchesBackAndKeepsItsNumber) {
  const image::BuildSpec spec = Must(OnBase(R"({"type": "RUN", "args": ["make", "root"]})"));
  EXPECT_THAT(spec.dockerfile_text, HasSubstr("USER root\nRUN ["));
  EXPECT_THAT(spec.dockerfile_text, EndsWith("\"make\"]\nUSER user\n"));
  EXPECT_EQ(spec.labels.at(2).number, 0);
  EXPECT_EQ(spec.labels.at(4).number, 1);
  EXPECT_EQ(spec.labels.at(4).text, "step 1, RUN 'make'");
}

TEST(BuildSteps, APatternCopiesWhatWasSentOfItsFolder) {
  const image::BuildSpec spec = Must(
      OnBase(R"({"type": "COPY", "args": ["src/**/*.py", "/app", "", "0755"], "filesHash": "h"})"));
  EXPECT_THAT(spec.dockerfile_text,
              EndsWith("COPY --chown=user --chmod=0755 [\"h/src/\",\"/app/\"]\n"));
  EXPECT_EQ(spec.inputs.at(0).folder, "h");
}

TEST(BuildSteps, AValueOfSeveralLinesGoesBesideTheDockerfile) {
  const image::BuildSpec spec =
      Must(OnBase(R"({"type": "ENV", "args": ["A", "$PATH \"x\"", "B", "1\n2"], "force": true})"));
  EXPECT_THAT(spec.dockerfile_text, EndsWith("ARG SPACE_FORCED=nonce\nARG SPACE_VALUE_0\n"
                                             "ENV A=\"$PATH \\\"x\\\"\" B=\"$SPACE_VALUE_0\"\n"));
  EXPECT_EQ(spec.arguments.at("SPACE_VALUE_0"), "1\n2");
}

TEST(BuildSteps, AWrongStepIsNamed) {
  EXPECT_THAT(OnBase(R"({"type": "COPY", "args": ["a", "b"], "filesHash": "../x"})"),
              Fails(ErrorKind::kInvalid, "step 1, COPY"));
  EXPECT_THAT(OnBase(R"({"type": "EXPOSE", "args": ["80"]})"),
              Fails(ErrorKind::kInvalid, "step 1, EXPOSE"));
}

RC_GTEST_PROP(BuildSteps, NoArgumentAddsOrJoinsAnInstruction, ()) {
  json::array args;
  for (uint64_t left = AnyBelow(5); left > 0; --left)
    args.emplace_back(ValidUtf8(AnyMixOf({"a", "\n", "\r", "\\", "\"", " ", "RUN x", "7"})));
  const json::object step{{"type", AnyOneOf({"RUN", "COPY", "ENV", "WORKDIR", "USER"})},
                          {"args", args},
                          {"filesHash", "h"}};
  const json::object body{{"fromImage", "app"}, {"steps", json::array(1, json::value(step))}};
  const Result<image::BuildSpec> spec = ParseBuild(body, "nonce");
  if (!spec) return;
  RC_ASSERT(std::ranges::count(spec->dockerfile_text, '\n') == std::ssize(spec->labels));
  RC_ASSERT(spec->dockerfile_text.find("\\\n") == std::string::npos);
}

}  // namespace
}  // namespace space::api::e2b
