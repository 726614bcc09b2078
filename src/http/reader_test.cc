#include "http/reader.h"

#include <unistd.h>

#include "support/loop.h"
#include "support/property.h"

namespace space::http {
namespace {

using Lines = std::vector<std::string>;

const std::string kPost = "POST / HTTP/1.1\r\n";
const std::string kChunked = kPost + "Transfer-Encoding: chunked\r\n\r\n";

// "METHOD target body" for each request on the stream.
Async<Lines> ReadRequests(Stream* stream) {
  RequestReader reader(stream);
  Lines requests;
  while ((co_await reader.WaitForMessage(kNever)).value_or(false)) {
    CO_TRY_ASSIGN(const Head head, co_await reader.ReadHead(kNever));
    CO_TRY_ASSIGN(const std::string body, co_await reader.ReadWholeBody(1000, kNever));
    requests.push_back(StrCat(head.method, ' ', head.target, ' ', body));
  }
  co_return requests;
}

// The reader takes each piece before the next is sent.
Result<Lines> Read(const std::vector<std::string>& pieces) {
  Loop loop;
  Peer client(&loop);
  SocketStream stream(loop.executor(), client.TakeNearEnd());
  const auto requests = loop.Start(ReadRequests(&stream));
  for (const std::string& piece : pieces) {
    if (!requests->has_value()) client.Send(piece);
  }
  client.Close();
  return loop.Await(requests);
}

RC_GTEST_PROP(Reader, PipelinedRequestsSurviveBeingSplitAtAnyByte, ()) {
  const std::string body = AnyMixOf({"\r\n", "0\r\n\r\n", "GET /"});
  std::string bytes =
      StrCat("PUT /a HTTP/1.1\r\nContent-Length: ", body.size(), "\r\n\r\n", body, kChunked);
  for (const std::string& chunk : AnySplitOf(body)) bytes += FormatChunk(chunk);
  bytes += "0\r\n\r\nGET /c?d HTTP/1.1\r\nHost: h\r\n\r\n";
  RC_ASSERT(Must(Read(AnySplitOf(bytes))) ==
            Lines({"PUT /a " + body, "POST / " + body, "GET /c?d "}));
}

TEST(Reader, SkipsChunkExtensionsAndTrailers) {
  const std::string bytes =
      kChunked + "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nSum: 1\r\n\r\n" + kPost + "\r\n";
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    EXPECT_EQ(Must(Read({bytes.substr(0, cut), bytes.substr(cut)})),
              Lines({"POST / abc", "POST / "}))
        << cut;
  }
}

// Beast 1.81 has an assertion that these bytes trip, so they are read in a process of their own.
TEST(Reader, AnEmptyChunkedBodyMayArriveByteByByte) {
  const auto read = [] { return Must(Read({kChunked, "0", "\r", "\n", "\r", "\n"})); };
  EXPECT_EXIT(_exit(read() == Lines{"POST / "} ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(Reader, RefusesAmbiguousFraming) {
  for (const char* headers :
       {"Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 5", "Content-Length: 5\r\nContent-Length: 0",
        "Content-Length: 5, 0", "Content-Length: +5", "Content-Length: -5",
        "Content-Length: 18446744073709551621", "Content-Length : 5",
        "Transfer-Encoding: gzip, chunked", "Transfer-Encoding: chunked, identity",
        "Transfer-Encoding: identity\r\nTransfer-Encoding: chunked", "A: b\nContent-Length: 5"}) {
    EXPECT_THAT(Read({kPost + headers + "\r\n\r\n0\r\n\r\n"}), Fails(kInvalid)) << headers;
  }
}

TEST(Reader, RefusesBrokenChunks) {
  for (const char* body :
       {"x\r\n\r\n", "1\r\nab\r\n0\r\n\r\n", "10000000000000001\r\na\r\n0\r\n\r\n"}) {
    EXPECT_THAT(Read({kChunked + body}), Fails(kInvalid)) << body;
  }
  Lines endless(100, std::string(4 * kKiB, 'x'));
  endless.front() = kChunked + "1;";
  EXPECT_THAT(Read(endless), Fails(kInvalid, "a line is too long"));
}

TEST(Reader, BoundsTheHead) {
  const auto head = [](size_t size) {
    return kPost + "A: " + std::string(size - kPost.size() - 7, 'x') + "\r\n\r\n";
  };
  EXPECT_THAT(Read({head(kMaxHeadBytes)}), IsOk());
  EXPECT_THAT(Read({head(kMaxHeadBytes + 1)}), Fails(kTooLarge));
  EXPECT_THAT(Read({"GET /" + std::string(kMaxHeadBytes, 'x')}), Fails(kTooLarge));
  Lines many(40, "A: " + std::string(kKiB, 'x') + "\r\n");
  many.front() = kPost;
  EXPECT_THAT(Read(many), Fails(kTooLarge));
}

TEST(Reader, BoundsTheBody) {
  const std::string full = kChunked + FormatChunk(std::string(1000, 'x'));
  EXPECT_THAT(Read({full, FormatChunk("")}), IsOk());
  EXPECT_THAT(Read({full, FormatChunk("x")}), Fails(kTooLarge));
}

TEST(Reader, AMessageThatIsCutShortIsNeverTakenAsWhole) {
  for (const std::string& whole :
       {kPost + "Content-Length: 2\r\n\r\nab", kChunked + "2\r\nab\r\n0\r\n\r\n"}) {
    for (size_t size = 1; size < whole.size(); ++size) {
      EXPECT_THAT(Read({whole.substr(0, size)}), Fails(kUnavailable)) << whole.substr(0, size);
    }
  }
}

}  // namespace
}  // namespace space::http
