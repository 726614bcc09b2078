#include "term/terminal.h"

#include <gtest/gtest.h>

namespace space::term {
namespace {

TEST(ShellQuote, QuotesAllButPlainWords) {
  EXPECT_EQ(ShellQuote("http://127.0.0.1:7878/a_b-c"), "http://127.0.0.1:7878/a_b-c");
  EXPECT_EQ(ShellQuote(""), "''");
  EXPECT_EQ(ShellQuote("it's"), R"('it'\''s')");
  for (const char special : std::string_view(" \t\n\"\\$`!#&()*;<=>?[]{|}~")) {
    EXPECT_EQ(ShellQuote(StrCat("a", special)), StrCat("'a", special, "'"));
  }
}

TEST(Console, NothingThatIsPrintedCanDriveTheTerminal) {
  testing::internal::CaptureStdout();
  PrintTable({{"NAME", "STATE"}, {"é\x1b", "running"}});
  PrintJson(json::object{{"name", "\x1b\x7f\xc2\x9b"}});
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "NAME   STATE\n"
            "é\\x1b  running\n"
            "{\n  \"name\": \"\\u001b\\u007f\\u009b\"\n}\n");
}

TEST(Console, JsonHasAValueOnEachLineAndPlainNumbers) {
  testing::internal::CaptureStdout();
  PrintJson(json::object{{"a\":{,\\", json::array{12.5, -0.001, 300.0, 1e300, -7, "1E1", true}},
                         {"empty", json::array{json::object{}, json::array{}}}});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), R"({
  "a\":{,\\": [
    12.5,
    -0.001,
    300.0,
    1E300,
    -7,
    "1E1",
    true
  ],
  "empty": [
    {},
    []
  ]
}
)");
}

}  // namespace
}  // namespace space::term
