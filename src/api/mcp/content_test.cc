#include "api/mcp/content.h"

#include "base/crypto.h"
#include "support/property.h"
#include "support/results.h"

namespace space::api::mcp {
namespace {

const std::string kPng = "\x89PNG\r\n\x1a\n";

std::string ImageEvent(const std::string& bytes) {
  return StrCat(R"({"type":"result","text":"<Figure>","png":")", ToBase64(bytes), "\\n\"}\n");
}

RC_GTEST_PROP(McpExcerpt, KeepsBothEndsInWholeCharacters, ()) {
  std::string text(AnyBelow(4), 'a');
  const std::string character = AnyOneOf({"b", "é", "€", "😀"});
  const size_t size = AnyBelow(2) == 0 ? kMaxTextBytes - 8 + AnyBelow(16) : AnyBelow(60'000);
  while (text.size() < size) text += character;
  Excerpt excerpt;
  const size_t step = 1 + AnyBelow(30'000);
  for (size_t at = 0; at < text.size(); at += step) excerpt.Append(text.substr(at, step));

  const std::string shown = excerpt.ToString("Ask.");
  RC_ASSERT(ValidUtf8(shown) == shown);
  if (text.size() <= kMaxTextBytes) {
    RC_ASSERT(shown == text);
    return;
  }
  const std::vector<std::string_view> lines = Split(shown, '\n');
  RC_ASSERT(lines.size() == 3U);
  const size_t kept = lines[0].size() + lines[2].size();
  RC_ASSERT((text.starts_with(lines[0]) && text.ends_with(lines[2])));
  RC_ASSERT((kept <= kMaxTextBytes && kept + 6 >= kMaxTextBytes));
  RC_ASSERT(std::string(lines[1]) == StrCat('[', text.size() - kept, " of ", text.size(),
                                            " bytes are left out here, from offset ",
                                            lines[0].size(), ". Ask.]"));
}

TEST(McpEdit, NeedsOnePlaceUnlessToldOtherwise) {
  std::string text = "aaa\r\n\xff b";
  EXPECT_THAT(ApplyEdit({"aa", "x"}, 99, &text), Fails(ErrorKind::kInvalid, "more than once"));
  EXPECT_THAT(ApplyEdit({"a\n", "x"}, 99, &text), Fails(ErrorKind::kInvalid, "not in the file"));
  EXPECT_THAT(ApplyEdit({"", "x"}, 99, &text), Fails(ErrorKind::kInvalid, "empty"));
  EXPECT_THAT(ApplyEdit({"a", "xx", true}, 10, &text), Fails(ErrorKind::kTooLarge));
  EXPECT_EQ(Must(ApplyEdit({"a", "aa", true}, 11, &text)), 3U);
  EXPECT_EQ(Must(ApplyEdit({" b", ""}, 11, &text)), 1U);
  EXPECT_EQ(text, "aaaaaa\r\n\xff");
}

RC_GTEST_PROP(McpCell, IsTheSameInAnyPieces, ()) {
  const std::string events = StrCat(
      R"({"type":"stdout","text":"a\n"})", '\n', R"({"type":"keepalive"})", '\n', ImageEvent(kPng),
      R"({"type":"result","text":"42"})", '\n', R"({"type":"error","traceback":"Oops"})", '\n',
      R"({"type":"end_of_execution"})", '\n');
  CellReader cell;
  std::string text;
  for (const std::string& piece : AnySplitOf(events)) text += cell.Feed(piece);
  RC_ASSERT(text == "a\n[Image 1]\n42\nOops\n");
  RC_ASSERT((cell.ended() && cell.raised()));
  RC_ASSERT(ToJson(cell.TakeImages()) ==
            R"([{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="}])");
}

TEST(McpCell, SaysWhatItLeavesOut) {
  CellReader cell;
  EXPECT_THAT(cell.Feed(ImageEvent("<script>")), HasSubstr("damaged"));
  EXPECT_THAT(cell.Feed(ImageEvent(kPng + std::string(kMaxImageBytes, 'x'))),
              HasSubstr("left out"));
  for (size_t i = 0; i < kMaxImages; ++i) cell.Feed(ImageEvent(kPng));
  EXPECT_THAT(cell.Feed(ImageEvent(kPng)), HasSubstr("left out"));
  EXPECT_EQ(cell.TakeImages().size(), kMaxImages);
  EXPECT_THAT(cell.Feed("not JSON\n"), HasSubstr("could not be read"));
  EXPECT_THAT(cell.Feed(std::string(CellReader::kMaxEventBytes + 1, 'x')), HasSubstr("too large"));
  EXPECT_EQ(cell.Feed("its end\n{\"type\":\"stderr\",\"text\":\"next\"}\n"), "next");
}

}  // namespace
}  // namespace space::api::mcp
