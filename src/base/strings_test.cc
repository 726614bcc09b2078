#include "base/strings.h"

#include <gmock/gmock.h>

#include "support/property.h"

namespace space {
namespace {

std::string AnyAwkwardText() {
  return AnyMixOf({"\xc2", "\x9b", "\x80", "\xc0", "\xe0\x82", "\x1b", "\x7f", "\n", "é", "a"});
}

RC_GTEST_PROP(Printable, LetsNoControlThrough, ()) {
  const std::string text = Printable(AnyAwkwardText());
  RC_ASSERT(ValidUtf8(text) == text);
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    RC_ASSERT_FALSE(byte < 0x20 || byte == 0x7f || (previous == 0xc2 && byte < 0xa0));
    previous = byte;
  }
}

TEST(Printable, EscapesControlsAndKeepsTheRest) {
  EXPECT_EQ(Printable("a\n\t\x1b\x7f\xc2\x9b é€£"), "a\\n\\x09\\x1b\\x7f\\x9b é€£");
  EXPECT_EQ(Quote("a\n"), "'a\\n'");
  EXPECT_EQ(Quote(std::string(201, 'x')), "'" + std::string(200, 'x') + "...'");
}

TEST(ValidUtf8, ReplacesWhatIsInvalid) {
  EXPECT_EQ(ValidUtf8("aé€😀"), "aé€😀");
  // A stray byte, a cut character, an overlong form, a surrogate, and a number past the last.
  for (const char* bad :
       {"\xff", "\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_THAT(ValidUtf8(StrCat("a", bad)), testing::MatchesRegex("a(\uFFFD)+"));
  }
}

TEST(ValidUtf8, KeepsTheCharacterAfterAnInvalidOne) {
  EXPECT_EQ(ValidUtf8("caf\xe9.txt"), "caf\uFFFD.txt");
  EXPECT_EQ(ValidUtf8("\xe2\x82\n"), "\uFFFD\n");
  EXPECT_EQ(ValidUtf8("\xc3é"), "\uFFFDé");
}

TEST(Strings, SplitKeepsEmptyPiecesAndJoinUndoesIt) {
  EXPECT_THAT(Split(",a,,b", ','), testing::ElementsAre("", "a", "", "b"));
  EXPECT_EQ(Join({"", "a", "", "b"}, ","), ",a,,b");
  EXPECT_EQ(Trim(" \ta b\r\n"), "a b");
}

TEST(Strings, NumbersAreWholeAndFit) {
  EXPECT_EQ(ParseInt<uint8_t>("255"), 255);
  for (const char* text : {"", "256", "-1", "+1", " 1", "1 ", "1.0"}) {
    EXPECT_EQ(ParseInt<uint8_t>(text), std::nullopt) << text;
  }
  EXPECT_EQ(FindCounter("oom_kill 2\noom 1\n", "oom"), 1);
  EXPECT_EQ(FindCounter("MemTotal:   512 kB\n", "MemTotal:"), 512);
}

}  // namespace
}  // namespace space
