#include "http/message.h"

#include "support/property.h"
#include "support/results.h"

namespace space::http {
namespace {

TEST(ParseRange, ClampsToTheFile) {
  const std::pair<const char*, ByteRange> cases[] = {{"bytes=0-0", {0, 1}},
                                                     {"bytes=2-5", {2, 4}},
                                                     {"bytes=2-", {2, 8}},
                                                     {"bytes=9-99", {9, 1}},
                                                     {"bytes=-3", {7, 3}},
                                                     {"bytes=-99", {0, 10}},
                                                     {"bytes=0-18446744073709551615", {0, 10}}};
  for (const auto& [header, range] : cases) EXPECT_EQ(ParseRange(header, 10), range) << header;
  for (const char* outside : {"bytes=10-", "bytes=10-20", "bytes=-0"}) {
    EXPECT_EQ(ParseRange(outside, 10).value().length, 0U) << outside;
  }
  EXPECT_EQ(ParseRange("bytes=0-", 0).value().length, 0U);
}

TEST(ParseRange, IgnoresAllButOneGoodRange) {
  for (const char* header : {"", "bytes=", "bytes=-", "bytes=5-2", "bytes=0-1,3-4", "bytes=a-",
                             "bytes=1-b", "bytes=--1", "lines=0-1"}) {
    EXPECT_EQ(ParseRange(header, 10), std::nullopt) << header;
  }
}

TEST(Target, APlusIsASpaceOnlyInTheQuery) {
  const Target target = Must(Target::Parse("/a+b/c%2Fd/%2541?x=1+2%2B3&&flag&x=%26%3D&a+b="));
  EXPECT_THAT(target.segments, testing::ElementsAre("a+b", "c/d", "%41"));
  EXPECT_EQ(target.query, (Fields{{"x", "1 2+3"}, {"flag", ""}, {"x", "&="}, {"a b", ""}}));
}

TEST(Target, RefusesWhatIsNotAPath) {
  for (const char* text : {"", "*", "a/b", "http://host/", "/a b", "/%", "/%zz", "/?x=%4", "/#x"}) {
    EXPECT_THAT(Target::Parse(text), Fails(ErrorKind::kInvalid)) << text;
  }
}

RC_GTEST_PROP(Target, ReadsWhatFormatQueryWrites, ()) {
  const Fields query = {{"path", AnyBytes()}, {"label", AnyMixOf({"+", " ", "&", "=", "%", "#"})}};
  RC_ASSERT(Must(Target::Parse("/" + FormatQuery(query))).query == query);
}

TEST(FormatHead, WritesHeadsAndChunks) {
  EXPECT_EQ(Must(FormatRequestHead("GET", "/x", {{"A", "b"}})), "GET /x HTTP/1.1\r\nA: b\r\n\r\n");
  EXPECT_EQ(Must(FormatResponseHead(404, {})), "HTTP/1.1 404 Not Found\r\n\r\n");
  EXPECT_EQ(FormatChunk("0123456789"), "a\r\n0123456789\r\n");
  EXPECT_EQ(FormatChunk(""), "0\r\n\r\n");
}

TEST(FormatHead, NothingBreaksOutOfItsLine) {
  for (const char c : {'\r', '\n', '\0'}) {
    const std::string text = StrCat("x", c, "Injected: 1");
    EXPECT_THAT(FormatResponseHead(200, {{"A", text}}), Fails(ErrorKind::kInvalid));
    EXPECT_THAT(FormatResponseHead(200, {{text, "b"}}), Fails(ErrorKind::kInvalid));
    EXPECT_THAT(FormatRequestHead("GET", text, {}), Fails(ErrorKind::kInvalid));
  }
}

}  // namespace
}  // namespace space::http
