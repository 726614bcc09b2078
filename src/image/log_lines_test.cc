#include "image/log_lines.h"

#include <gmock/gmock.h>

#include "base/strings.h"
#include "support/property.h"

namespace space::image {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> LinesOf(const std::vector<std::string>& pieces) {
  LogLines log;
  std::vector<std::string> all;
  for (const std::string& piece : pieces) {
    for (std::string& line : log.Add(piece)) all.push_back(std::move(line));
  }
  for (std::string& line : log.Flush()) all.push_back(std::move(line));
  return all;
}

TEST(LogLines, KeepsTheLastFormOfEachLine) {
  EXPECT_THAT(LinesOf({"one\r\n\n10%\r99%\rdone\nrest"}), ElementsAre("one", "", "done", "rest"));
}

TEST(LogLines, DropsColoursAndEscapesOtherControls) {
  EXPECT_THAT(LinesOf({"\x1b[1;31mred\x1b[0m\tbell\a\n"}), ElementsAre("red bell\\x07"));
}

TEST(LogLines, BreaksALongLine) {
  const std::string full(LogLines::kLineBytes, 'x');
  EXPECT_THAT(LinesOf({full + "y\n"}), ElementsAre(full, "y"));
}

TEST(LogLines, SaysOnceThatTheRestIsLeftOut) {
  LogLines log;
  const std::vector<std::string> lines = log.Add(std::string(2 * LogLines::kMaxLines, '\n'));
  EXPECT_EQ(lines.size(), LogLines::kMaxLines + 1);
  EXPECT_THAT(lines.back(), HasSubstr("left out"));
  EXPECT_THAT(log.Add("more\n"), IsEmpty());
}

RC_GTEST_PROP(LogLines, AreHarmlessAndTheSameInAnyPieces, ()) {
  const std::string output = AnyMixOf({"\n", "\r", "\x1b[", "0m", "\x1b", "text", "\xc3\xa9"});
  const std::vector<std::string> lines = LinesOf({output});
  RC_ASSERT(LinesOf(AnySplitOf(output)) == lines);
  for (const std::string& line : lines) RC_ASSERT(Printable(line) == line);
}

}  // namespace
}  // namespace space::image
