#include "cli/builds/ignore_rules.h"

#include <regex>

#include "base/strings.h"
#include "support/property.h"

namespace space::cli {
namespace {

bool DropsFile(std::string_view text, std::string_view path) {
  return IgnoreRules(text).Excludes(path, false);
}
bool DropsFolder(std::string_view text, std::string_view path) {
  return IgnoreRules(text).Excludes(path, true);
}

TEST(IgnoreRules, APatternStartsAtTheContextAndCoversWhatIsUnderIt) {
  EXPECT_TRUE(DropsFolder("node_modules", "node_modules"));
  EXPECT_TRUE(DropsFile("/node_modules/", "node_modules/a/b"));
  EXPECT_FALSE(DropsFolder("node_modules", "web/node_modules"));
  EXPECT_TRUE(DropsFile("*.log", ".log"));
  EXPECT_FALSE(DropsFile("*.log", "logs/a.log"));
  EXPECT_TRUE(DropsFile("**/*.log", "a.log"));
  EXPECT_TRUE(DropsFile("./**/*.log", "logs/old/a.log"));
  EXPECT_FALSE(DropsFolder("out/**", "out"));
  EXPECT_TRUE(DropsFolder("out/**", "out/a"));
}

TEST(IgnoreRules, TakesCommentsAndWindowsText) {
  EXPECT_TRUE(DropsFile("\xef\xbb\xbf.env\r\n# Careful!\r\n\r\n", ".env"));
  EXPECT_FALSE(DropsFile("#a", "#a"));
}

TEST(IgnoreRules, TheLastLineThatMatchesDecides) {
  EXPECT_FALSE(DropsFile("*.md\n!README.md", "README.md"));
  EXPECT_TRUE(DropsFile("*.md\n!README.md", "NOTES.md"));
  EXPECT_TRUE(DropsFile("!README.md\n*.md", "README.md"));
  EXPECT_FALSE(DropsFolder("*\n!src/main", "src"));
  EXPECT_TRUE(DropsFolder("*\n!src/main", "src/test"));
  EXPECT_FALSE(DropsFolder("out\n!**/keep", "out"));
  EXPECT_TRUE(DropsFile("out\n!**/keep", "out/other"));
}

TEST(IgnoreRules, WhatItDoesNotKnowIsLeftToTheBuilder) {
  for (const char* line : {"?", "[a]", "\\a", "b/../a", "a**", " a"})
    EXPECT_FALSE(DropsFile(line, "a")) << line;
  for (const char* line : {"![b]", " !b", "! b", "!b?"}) {
    EXPECT_FALSE(DropsFile(StrCat("a\n", line), "a")) << line;
    EXPECT_TRUE(DropsFile(StrCat(line, "\na"), "a")) << line;
  }
}

TEST(IgnoreRules, AKeptFileKeepsItsFoldersAndNoMore) {
  IgnoreRules rules("*");
  rules.Keep("docker/Dockerfile");
  EXPECT_FALSE(rules.Excludes("docker", true));
  EXPECT_FALSE(rules.Excludes("docker/Dockerfile", false));
  EXPECT_TRUE(rules.Excludes("docker/other", false));
  EXPECT_TRUE(rules.Excludes("dock", true));
}

RC_GTEST_PROP(IgnoreRules, DropsAFileOrItsFolderOnlyIfTheFileIsExcluded, ()) {
  // Each segment of a pattern, and what it means for a path that has a slash after each name.
  const std::vector<std::pair<std::string, std::string>> segments = {
      {"a", "a/"},       {"b", "b/"},    {"*", "[^/]*/"},
      {"a*", "a[^/]*/"}, {"?", "[^/]/"}, {"**/b", "(.*/)?b/"}};
  std::vector<std::string> names(1 + AnyBelow(4));
  for (std::string& name : names) name = AnyOneOf({"a", "b", "ab"});
  std::string text;
  bool excluded = false;
  for (uint64_t lines = AnyBelow(5); lines > 0; --lines) {
    const bool exception = AnyBelow(3) == 0;
    std::string meaning;
    text += exception ? "!" : "";
    for (uint64_t count = 1 + AnyBelow(3); count > 0; --count) {
      const auto& [pattern, expression] = segments[AnyBelow(segments.size())];
      text += pattern + (count > 1 ? '/' : '\n');
      meaning += expression;
    }
    if (std::regex_match(Join(names, "/") + '/', std::regex(meaning + ".*"))) excluded = !exception;
  }
  const bool drops_file = DropsFile(text, Join(names, "/"));
  RC_ASSERT(drops_file == excluded || (excluded && text.find('?') != std::string::npos));
  for (names.pop_back(); !names.empty(); names.pop_back())
    RC_ASSERT(excluded || !DropsFolder(text, Join(names, "/")));
}

}  // namespace
}  // namespace space::cli
