#include "cli/grammar/syntax.h"

#include "support/property.h"
#include "support/results.h"

namespace space::cli {
namespace {

Syntax Program() {
  static Words command_words;
  const Parameter help{.flags = {"-h", "--help"}, .help = "Help"};
  const Syntax exec{
      .names = {"exec"},
      .summary = "Run",
      .options = {help,
                  {.flags = {"--pull"}, .value = "WHEN", .rules = {.choices = {"never"}}},
                  {.flags = {"--name"}, .value = "NAME"}},
      .positionals = {{.value = "SANDBOX"}},
      .command_words = &command_words};
  const Syntax list{.names = {"ls", "list"}, .summary = "List", .options = {help}};
  const Syntax setup{
      .names = {"setup"},
      .options = {help},
      .positionals = {
          {.value = "WHAT", .rules = {.optional = true, .choices = {"base", "builder"}}}}};
  return {.names = {"space"},
          .options = {},
          .commands = {exec, setup, {.names = {"volume"}, .commands = {list}}}};
}

std::string Offered(std::string_view line) {
  const std::vector<std::string_view> words = Split(line, ' ');
  std::vector<std::string> offered = Complete(Program(), {words.begin(), words.end()});
  for (std::string& each : offered) each.erase(each.find('\t'));
  return Join(offered, " ");
}

TEST(Complete, OffersWhatMayComeNext) {
  for (const auto& [line, offered] : {std::pair("", "exec setup volume"),
                                      {"volume l", "ls list"},
                                      {"volume list --", "--help"},
                                      {"exec box --p", "--pull"},
                                      {"exec --pull ", "never"},
                                      {"exec --name x box --n", "--name"},
                                      {"exec --name=x box --n", "--name"},
                                      {"setup bu", "builder"}}) {
    EXPECT_EQ(Offered(line), offered) << line;
  }
  EXPECT_THAT(Complete(Program(), {"ex"}), testing::ElementsAre("exec\tRun"));
}

TEST(Complete, LeavesValuesAndASandboxsCommandAlone) {
  for (const char* line :
       {"exec --name ", "exec box -- ls --", "exec box ls --", "setup base ", "nonsense "}) {
    EXPECT_EQ(Offered(line), "") << line;
  }
  EXPECT_THAT(Complete(Program(), {}), testing::IsEmpty());
}

RC_GTEST_PROP(Complete, OnlyLengthensTheLastWord, ()) {
  std::vector<std::string> words(1 + AnyBelow(4));
  for (std::string& word : words)
    word = AnyOneOf({"exec", "volume", "setup", "--pull", "--", "-", "l", "b", ""});
  for (const std::string& each : Complete(Program(), words))
    RC_ASSERT(each.starts_with(words.back()));
}

TEST(ManPage, HasEachCommandAndSaysCommonOptionsOnce) {
  const std::string page = ManPage(Program());
  EXPECT_THAT(page, HasSubstr(".SS space exec [OPTIONS] SANDBOX \\-\\- COMMAND...\nRun.\n"));
  EXPECT_THAT(page, HasSubstr(".SS space volume ls [OPTIONS]\nList.\nAlso called \\fBlist\\fR."));
  EXPECT_THAT(page, HasSubstr("\\fB\\-\\-pull\\fR \\fIWHEN\\fR"));
  ASSERT_THAT(page, HasSubstr("\\-\\-help"));
  EXPECT_EQ(page.find("\\-\\-help"), page.rfind("\\-\\-help"));
}

TEST(ManPage, KeepsTextFromRoff) {
  EXPECT_THAT(ManPage({.footer = ".so x\n'a' \\n"}), HasSubstr("\n\\&.so x\n\\(aqa\\(aq \\en\n"));
}

}  // namespace
}  // namespace space::cli
