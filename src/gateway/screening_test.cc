// From the bytes of an HTTP/1.1 message to what is passed on.
#include "gateway/screening.h"

#include "gateway/common/refusal.h"
#include "gateway/http1_parser.h"
#include "support/property.h"
#include "support/results.h"

namespace space::gateway {
namespace {

using http::Fields;

const std::string kGet = "GET / HTTP/1.1\r\nHost: a.test\r\n";
const std::string kChunked = "Transfer-Encoding: chunked\r\n";

struct Message {
  Head head;
  std::string body;
  Fields trailers;
};

template <bool kIsRequest>
Result<Message> Parse(const std::vector<std::string>& pieces) {
  Http1Parser<kIsRequest> parser;
  std::optional<Head> head;
  std::string buffer;
  std::string body;
  for (const std::string& piece : pieces) {
    std::string_view rest = buffer += piece;
    if (!head) {
      TRY_ASSIGN(head, parser.ParseHead(rest));
    }
    while (head && !parser.done()) {
      TRY_ASSIGN(const auto more, parser.ParseBody(rest, &piece == &pieces.back()));
      if (!more) break;
      body += *more;
    }
    buffer = std::string(rest);
  }
  if (!head || !parser.done()) return MakeError(ErrorKind::kTimeout, "it is not whole");
  return Message{*head, body, parser.TakeTrailers()};
}

// On a connection to a.test:443.
Result<Head> Screen(const std::string& bytes, bool rules_read_requests = false) {
  TRY_ASSIGN(Message message, Parse<true>({bytes}));
  Site site{"a.test", true};
  TRY(ScreenRequest(message.head, site, 443, rules_read_requests));
  return message.head;
}

RC_GTEST_PROP(Http1Parser, ReadsAMessageInAnyPieces, ()) {
  const Message message = Must(Parse<true>(AnySplitOf(
      kGet + "A:  1 \r\n" + kChunked + "\r\n2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nT: 2\r\n\r\n")));
  RC_ASSERT(message.head.authority == "a.test");
  RC_ASSERT((message.head.headers == Fields{{"A", "1"}}));
  RC_ASSERT(message.body == "ab0123456789");
  RC_ASSERT((message.trailers == Fields{{"T", "2"}}));
}

TEST(Http1Parser, RefusesWhatCouldBeReadInTwoWays) {
  for (const std::string& bytes :
       std::vector<std::string>{kGet + "Content-Length: 5\r\n" + kChunked + "\r\n0\r\n\r\n",
                                kGet + kChunked + "Content-Length: 5\r\n\r\n0\r\n\r\n",
                                kGet + "Content-Length: 0\r\nContent-Length: 0\r\n\r\n",
                                kGet + "Content-Length: 0, 0\r\n\r\n",
                                kGet + "Content-Length: +0\r\n\r\n",
                                kGet + "Content-Length: 18446744073709551616\r\n\r\n",
                                kGet + "Content-Length : 0\r\n\r\n",
                                kGet + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
                                kGet + "Transfer-Encoding: identity\r\n\r\n",
                                "GET / HTTP/1.0\r\nHost: a.test\r\n" + kChunked + "\r\n0\r\n\r\n",
                                kGet + kChunked + "\r\n0x1\r\na\r\n0\r\n\r\n",
                                kGet + kChunked + "\r\n1\r\nab\r\n0\r\n\r\n",
                                kGet + kChunked + "\r\n10000000000000000\r\n\r\n",
                                kGet + "A: 1\r\n folded\r\n\r\n",
                                kGet + "A: 1\nB: 2\r\n\r\n",
                                kGet + "A: 1\rB: 2\r\n\r\n",
                                StrCat(kGet, "A: ", '\0', "\r\n\r\n"),
                                kGet + "Host: a.test\r\n\r\n",
                                "GET / HTTP/1.1\r\n\r\n",
                                "GET / HTTP/1.2\r\nHost: a.test\r\n\r\n",
                                "GET /a b HTTP/1.1\r\nHost: a.test\r\n\r\n"}) {
    EXPECT_EQ(DetailOf(Parse<true>({bytes}), "rule"), "malformed") << Printable(bytes);
  }
}

TEST(Http1Parser, BoundsAHead) {
  EXPECT_THAT(Parse<true>({kGet + "A: " + std::string(kMaxHeadBytes, 'a')}),
              Fails(ErrorKind::kTooLarge));
  const std::string most = Join(std::vector<std::string>(kMaxHeaders, "A: 1\r\n"), "");
  EXPECT_THAT(Parse<true>({kGet + most + "\r\n"}), IsOk());
  EXPECT_THAT(Parse<true>({kGet + most + "A: 1\r\n\r\n"}), Fails(ErrorKind::kTooLarge));
}

TEST(Http1Parser, OnlyAResponseWithNoLengthEndsWithItsConnection) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  EXPECT_EQ(Must(Parse<false>({ok + "\r\na", "b"})).body, "ab");
  EXPECT_FALSE(Parse<false>({ok + "Content-Length: 3\r\n\r\nab"}));
  EXPECT_FALSE(Parse<false>({ok + kChunked + "\r\n2\r\nab\r\n"}));
  EXPECT_FALSE(Parse<false>({ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"}));
  EXPECT_FALSE(Must(Parse<false>({"HTTP/1.1 304 No\r\nContent-Length: 3\r\n\r\n"})).head.has_body);
}

TEST(Screening, EachRefusalHasItsRule) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"GET /", "A.TEST.:443", "(accepted)"},
      {"OPTIONS *", "a.test", "(accepted)"},
      {"GET /", "a.test\r\nUpgrade: h2c", "(accepted)"},
      {"GET /", "b.test", "host-mismatch"},
      {"GET /", "a.test:80", "host-mismatch"},
      {"GET /", "[::1]", "host-mismatch"},
      {"GET https://b.test/", "a.test", "host-mismatch"},
      {"GET https://a.test@b.test/", "a.test", "malformed"},
      {"GET ftp://a.test/", "a.test", "malformed"},
      {"GET /", "", "malformed"},
      {"GET /", "a.test, b.test", "malformed"},
      {"GET /", "a.test:443@b.test", "malformed"},
      {"GET /#x", "a.test", "malformed"},
      {"GET *", "a.test", "malformed"},
      {"GET @b.test/", "a.test", "malformed"},
      {"connect a.test:443", "a.test", "connect"},
      {"GET /", "a.test\r\nUpgrade: websocket, h2c", "upgrade"},
      {"POST /", "a.test\r\nUpgrade: websocket", "upgrade"}};
  for (const auto& [start, host, rule] : cases) {
    EXPECT_EQ(DetailOf(Screen(StrCat(start, " HTTP/1.1\r\nHost: ", host, "\r\n\r\n")), "rule"),
              rule)
        << start << ' ' << host;
  }
}

TEST(Screening, TheFirstRequestNamesTheSite) {
  Site site;
  Head first{.method = "GET", .target = "HTTP://a.test?q", .authority = "A.test"};
  Must(ScreenRequest(first, site, 80, false));
  EXPECT_EQ(first.target, "/?q");
  EXPECT_EQ(site.host, "a.test");
  Head second{.method = "GET", .target = "/", .authority = "b.test"};
  EXPECT_EQ(DetailOf(ScreenRequest(second, site, 80, false), "rule"), "host-mismatch");
  for (const char* host : {"localhost", "192.0.2.1", "[2001:db8::1]"})
    EXPECT_FALSE(Must(Site::Parse(host)).is_name) << host;
  for (const char* host : {"2130706433", "127.1", "0x7f000001"}) EXPECT_FALSE(Site::Parse(host));
}

TEST(Screening, RemovesWhatCouldSendARequestElsewhere) {
  const std::string request =
      kGet +
      "Connection: close, B\r\nB: 1\r\nUpgrade: h2c\r\nHTTP2-Settings: x\r\nForwarded: host=b\r\n"
      "X_Forwarded-HOST: b\r\nProxy-Authorization: x\r\nX-HTTP-Method-Override: PUT\r\n"
      "TE: trailers\r\nconnection: C\r\nC: 1\r\n\r\n";
  EXPECT_EQ(Must(Screen(request)).headers,
            (Fields{{"X-HTTP-Method-Override", "PUT"}, {"TE", "trailers"}}));
  EXPECT_EQ(Must(Screen(request, true)).headers, (Fields{{"TE", "trailers"}}));
  Head response{.headers = {{"alt-svc", "h3"}, {"X-Space-Rule", "forged"}, {"A", "1"}}};
  ScreenResponse(response);
  EXPECT_EQ(response.headers, (Fields{{"A", "1"}}));
}

}  // namespace
}  // namespace space::gateway
