#include "cli/requests/request_bodies.h"

#include <cstdlib>

#include "api/native/requests.h"
#include "support/results.h"

namespace space::cli {
namespace {

// What the server makes of the body.
Result<wire::Spawn> Sent(ProcessArguments arguments) {
  if (arguments.command.empty()) arguments.command = {"true"};
  TRY_ASSIGN(const json::object body, CommandBody(arguments));
  return api::native::ParseCommand(body, false);
}

TEST(ParseMebibytes, TakesTheUsualSpellings) {
  const std::pair<const char*, int64_t> cases[] = {
      {"512", 512}, {"512m", 512}, {"512 MiB", 512}, {"2g", 2048}, {"1.5GB", 1536}};
  for (const auto& [text, size] : cases) EXPECT_EQ(Must(ParseMebibytes(text)), size) << text;
  for (const char* text : {"", "g", "0", "-1g", "512k", "1e3", "nan", "inf", "1000000000"}) {
    EXPECT_THAT(ParseMebibytes(text), Fails(kInvalid, Quote(text)));
  }
}

TEST(SandboxBody, IsWhatTheServerExpects) {
  const json::object body = Must(SandboxBody({.name = "n",
                                              .shape = {.cpus = 2, .memory = "1g"},
                                              .labels = {"a=b=c", "bare"},
                                              .env = {"A=1"}}));
  const SandboxSpec spec = Must(api::native::ParseCreate(body, {.shape = {1, 512, 999}})).spec;
  EXPECT_EQ(spec.name, "n");
  EXPECT_EQ(spec.shape, (Shape{2, 1024, 999}));
  EXPECT_EQ(spec.metadata, (Metadata{{"a", "b=c"}, {"bare", ""}}));
  EXPECT_EQ(spec.env, (Environment{{"A", "1"}}));
}

TEST(CommandBody, ABareVariableTakesItsValueFromHere) {
  setenv("SPACE_TEST_VARIABLE", "here", 1);
  EXPECT_EQ(Must(Sent({.env = {"A=old", "A=b=c", "EMPTY=", "SPACE_TEST_VARIABLE"}})).env,
            (Words{"A=b=c", "EMPTY=", "SPACE_TEST_VARIABLE=here"}));
  unsetenv("SPACE_TEST_VARIABLE");
  EXPECT_THAT(Sent({.env = {"SPACE_TEST_VARIABLE"}}), Fails(kInvalid, "is not set here"));
}

TEST(CommandBody, ABareTimeoutIsInSeconds) {
  EXPECT_EQ(Must(Sent({})).timeout_ms, 0U);
  EXPECT_EQ(Must(Sent({.timeout = "1.5"})).timeout_ms, 1500U);
  EXPECT_EQ(Must(Sent({.timeout = "2m"})).timeout_ms, 120'000U);
  for (const char* text : {"0", "soon", "1.2.3"}) {
    EXPECT_THAT(Sent({.timeout = text}), Fails(kInvalid, "--timeout: ")) << text;
  }
}

TEST(CommandBody, NeedsACommandInUtf8) {
  EXPECT_THAT(CommandBody({}), Fails(kInvalid, "no command"));
  EXPECT_THAT(CommandBody({.command = {"rm", "\xff"}}), Fails(kInvalid, "not valid UTF-8"));
  EXPECT_THAT(Sent({.env = {"A=\xff"}}), Fails(kInvalid, "not valid UTF-8"));
}

TEST(CommandBody, RefusesOtherTextThatWouldBeRepairedOnTheWay) {
  EXPECT_THAT(Sent({.workdir = "/\xff"}), Fails(kInvalid, "not valid UTF-8"));
  setenv("SPACE_TEST_VARIABLE", "\xff", 1);
  EXPECT_THAT(Sent({.env = {"SPACE_TEST_VARIABLE"}}), Fails(kInvalid, "not valid UTF-8"));
  unsetenv("SPACE_TEST_VARIABLE");
}

}  // namespace
}  // namespace space::cli
