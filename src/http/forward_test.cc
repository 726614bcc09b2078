// The test plays both the client and the upstream.
#include "http/forward.h"

#include "support/loop.h"

namespace space::http {
namespace {

const std::string kGet = "GET / HTTP/1.1\r\n\r\n";
const std::string kOk = "HTTP/1.1 200 OK\r\n";
const std::string kChunkedReply = "Transfer-Encoding: chunked\r\n\r\n";

Async<> ForwardOne(std::shared_ptr<SocketStream> client, std::shared_ptr<Stream> upstream) {
  RequestReader reader(client.get());
  CO_TRY_ASSIGN(const Head request, co_await reader.ReadHead(kNever));
  Exchange exchange(client, &reader, request, kLongEnough, {client.get()});
  const Result<> outcome =
      co_await Forward(&exchange, request, std::move(upstream),
                       [](Fields& headers) { EraseHeader(headers, "Hidden"); });
  client->Close();
  co_return outcome;
}

struct Proxy : Loop {
  // Returns the head as the upstream gets it.
  std::string Ask(std::string_view request) {
    client.Send(request);
    return upstream.ReceiveThrough("\r\n\r\n");
  }
  std::string Answer(std::string_view response) {
    upstream.Send(response);
    upstream.Close();
    return client.ReceiveToEnd();
  }

  Peer client{this};
  Peer upstream{this};
  Pending<Result<>> outcome =
      Start(ForwardOne(std::make_shared<SocketStream>(executor(), client.TakeNearEnd()),
                       std::make_shared<SocketStream>(executor(), upstream.TakeNearEnd())));
};

TEST(Forward, PassesOnlyEndToEndHeaders) {
  Proxy proxy;
  EXPECT_EQ(proxy.Ask("GET /a?[b] HTTP/1.1\r\nHost: h\r\nConnection: X, upgrade\r\nX: 1\r\n"
                      "Upgrade: h2c\r\nTE: trailers\r\n\r\n"),
            "GET /a?[b] HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n");
  EXPECT_EQ(
      proxy.Answer(kOk + "Connection: close\r\nHidden: 1\r\nA: 1\r\nContent-Length: 1\r\n\r\nx"),
      kOk + "A: 1\r\nContent-Length: 1\r\n\r\nx");
}

TEST(Forward, FramesEachResponseAnew) {
  const std::string bodiless = "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n";
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {kGet, "HTTP/1.0 200 OK\r\n\r\nab", kOk + kChunkedReply + "2\r\nab\r\n0\r\n\r\n"},
      {"GET / HTTP/1.0\r\n\r\n", kOk + kChunkedReply + "2\r\nab\r\n0\r\n\r\n",
       kOk + "Connection: close\r\n\r\nab"},
      {"HEAD / HTTP/1.1\r\n\r\n", kOk + "Content-Length: 2\r\n\r\nab",
       kOk + "Content-Length: 2\r\n\r\n"},
      {"HEAD / HTTP/1.1\r\n\r\n", kOk + kChunkedReply, kOk + "\r\n"},
      {kGet, "HTTP/1.1 204 No Content\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n"},
      {kGet, "HTTP/1.1 103 Early Hints\r\n\r\n" + bodiless, bodiless},
      {kGet, kOk + "Content-Length: 0\r\n\r\n" + kOk + "\r\n", kOk + "Content-Length: 0\r\n\r\n"}};
  for (const auto& [request, answer, received] : cases) {
    Proxy proxy;
    proxy.Ask(request);
    EXPECT_EQ(proxy.Answer(answer), received);
    EXPECT_THAT(proxy.Await(proxy.outcome), IsOk()) << answer;
  }
}

TEST(Forward, BlamesTheUpstreamForWhatIsNoResponse) {
  for (const std::string& answer : std::vector<std::string>{
           "", "SSH-2.0-x\r\n\r\n", "HTTP/1.1 101 Unasked\r\n\r\n", "HTTP/1.1 099 Low\r\n\r\n",
           kOk + "Content-Length: 1\r\n" + kChunkedReply,
           Join(std::vector<std::string>(20, "HTTP/1.1 100 Continue\r\n\r\n"), "") + kOk +
               "\r\n"}) {
    Proxy proxy;
    proxy.Ask(kGet);
    EXPECT_EQ(proxy.Answer(answer), "");
    EXPECT_THAT(proxy.Await(proxy.outcome), Fails(kGuest, "no usable HTTP response")) << answer;
  }
}

TEST(Forward, ABodyThatIsCutShortDoesNotLookWhole) {
  Proxy proxy;
  proxy.Ask(kGet);
  EXPECT_EQ(proxy.Answer(kOk + kChunkedReply + "1\r\na\r\n"), kOk + kChunkedReply + "1\r\na\r\n");
  EXPECT_THAT(proxy.Await(proxy.outcome), Fails(kUnavailable));
}

TEST(Forward, ASilentUpstreamLearnsThatTheClientHasGone) {
  Proxy proxy;
  proxy.Ask(kGet);
  proxy.upstream.Send(kOk + kChunkedReply + "4\r\nping\r\n");
  proxy.client.ReceiveThrough("ping\r\n");
  proxy.client.Close();
  EXPECT_EQ(proxy.upstream.ReceiveToEnd(), "");
  EXPECT_THAT(proxy.Await(proxy.outcome), Fails(kUnavailable));
}

TEST(Forward, AnOversizedTrailerIsAnErrorAndNoException) {
  Proxy proxy;
  proxy.Ask(kGet);
  proxy.upstream.StartSending(kOk + kChunkedReply + "0\r\nT: " + std::string(70'000, 'x') +
                              "\r\n\r\n");
  EXPECT_THAT(proxy.Await(proxy.outcome), Fails(kInvalid, "malformed HTTP"));
}

TEST(Forward, TheResponseStreamsWhileTheRequestStillDoes) {
  Proxy proxy;
  proxy.Ask("POST / HTTP/1.1\r\n" + kChunkedReply);
  proxy.upstream.Send(kOk + kChunkedReply + "4\r\nping\r\n");
  EXPECT_THAT(proxy.client.ReceiveThrough("ping\r\n"), testing::StartsWith(kOk));
  proxy.client.Send("4\r\npong\r\n0\r\n\r\n");
  EXPECT_EQ(proxy.upstream.ReceiveThrough("0\r\n\r\n"), "4\r\npong\r\n0\r\n\r\n");
  EXPECT_EQ(proxy.Answer("0\r\n\r\n"), "0\r\n\r\n");
}

TEST(Forward, AWebSocketKeepsTheBytesThatCameWithItsHandshake) {
  const std::string upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
  const std::string switching = "HTTP/1.1 101 Switching Protocols\r\n" + upgrade + "early";
  Proxy proxy;
  EXPECT_EQ(proxy.Ask("GET / HTTP/1.1\r\n" + upgrade), "GET / HTTP/1.1\r\n" + upgrade);
  proxy.upstream.Send(switching);
  EXPECT_EQ(proxy.client.ReceiveThrough("early"), switching);
  proxy.client.Send("bye");
  proxy.client.Close();
  EXPECT_EQ(proxy.upstream.ReceiveToEnd(), "bye");
}

}  // namespace
}  // namespace space::http
