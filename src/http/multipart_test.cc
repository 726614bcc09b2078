#include "http/multipart.h"

#include "support/property.h"
#include "support/results.h"

namespace space::http {
namespace {

using Kind = MultipartParser::Event::Kind;

// Each part as <name|filename|data>, and a full stop after the last.
Result<std::string> Parse(const std::vector<std::string>& pieces) {
  TRY_ASSIGN(MultipartParser parser, MultipartParser::For("multipart/form-data; boundary=\"b;1\""));
  std::string seen;
  for (auto piece = pieces.begin();;) {
    TRY_ASSIGN(const MultipartParser::Event event, parser.Next());
    if (event.kind == Kind::kDone) return seen + '.';
    if (event.kind == Kind::kPartBegins) seen += StrCat('<', event.name, '|', event.filename, '|');
    if (event.kind == Kind::kPartEnds) seen += '>';
    seen += event.data;
    if (event.kind != Kind::kNeedsInput) continue;
    if (piece == pieces.end()) return seen;
    parser.Feed(*piece++);
  }
}

std::string Part(std::string_view parameters, std::string_view data) {
  return StrCat("--b;1\r\ncontent-disposition: form-data; ", parameters, "\r\nA: b\r\n\r\n", data,
                "\r\n");
}

RC_GTEST_PROP(Multipart, SurvivesBeingSplitAtAnyByte, ()) {
  std::string body = AnyOneOf({"", "a preamble\r\n"});
  std::string expected;
  for (uint64_t left = AnyBelow(4); left > 0; --left) {
    const std::string data = AnyMixOf({"\r\n", "--", "\r\n--b;", "b;2", "\r"});
    RC_PRE(("\r\n" + data).find("\r\n--b;1") == std::string::npos);
    body += Part("name=file; filename=\"a/b\"", data);
    expected += StrCat("<file|a/b|", data, '>');
  }
  RC_ASSERT(Must(Parse(AnySplitOf(body + "--b;1--\r\nan epilogue"))) == expected + '.');
}

RC_GTEST_PROP(Multipart, ReadsAnyBytesTheSameHoweverTheyAreSplit, ()) {
  const std::string body = AnyMixOf(
      {"\r\n--b;1", "\r\n", "\r\n\r\n", "--", "Content-Disposition:", "; name=", "\"", "\\"});
  RC_ASSERT(Parse(AnySplitOf(body)).value_or("error") == Parse({body}).value_or("error"));
}

TEST(Multipart, ReadsNamesAsBrowsersAndPythonWriteThem) {
  const std::pair<std::string, std::string> cases[] = {
      {R"(filename="/a;b/%22é%22 %41")", R"(/a;b/"é" %41)"},
      {R"(filename="a\b")", R"(a\b)"},
      {R"(FileName="a\\b\"")", R"(a\b")"},
      {"bare; filename=a", "a"},
      {"", ""}};
  for (const auto& [parameter, filename] : cases) {
    EXPECT_EQ(Must(Parse({Part("name=\"file\"; " + parameter, "x"), "--b;1--"})),
              "<file|" + filename + "|x>.");
  }
}

TEST(Multipart, APartThatIsCutShortNeverEnds) {
  EXPECT_EQ(Must(Parse({Part("name=f", "0123456789") + "--b;"})), "<f||0123456789");
}

TEST(Multipart, RefusesWhatIsMalformed) {
  EXPECT_THAT(MultipartParser::For("multipart/form-data"), Fails(kInvalid, "boundary"));
  EXPECT_THAT(Parse({Part("name=\"f", "x")}), Fails(kInvalid, "quote"));
  EXPECT_THAT(Parse({Part("name=f", "\r\n--b;12\r\n\r\n")}), Fails(kInvalid, "inside a part"));
  EXPECT_THAT(Parse({Part(std::string(20'000, 'x'), "")}), Fails(kInvalid, "larger than"));
}

}  // namespace
}  // namespace space::http
