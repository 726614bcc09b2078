// The server, the client and WebSockets, together over loopback.
#include "http/server.h"

#include "http/client.h"
#include "support/loop.h"
#include "support/temp_dir.h"
#include "tls/acceptor.h"
#include "tls/trust.h"

namespace space::http {
namespace {

// Answers with "<target body>", and echoes a WebSocket's messages until "bye".
class Echo final : public Handler {
 public:
  Task<> Handle(Exchange* exchange) override {
    const Result<> served =
        co_await (exchange->WantsWebSocket() ? Chat(exchange) : Answer(exchange));
    if (served) co_return;
    failure = served;
    if (!exchange->responded()) co_await Refuse(exchange, served.error());
  }
  Task<> Refuse(Exchange* exchange, Error error) override {
    const int status = error.kind == kTimeout ? 408 : error.kind == kTooLarge ? 413 : 400;
    std::ignore = co_await exchange->Respond(status, "text/plain", error.message);
  }

  Result<> failure;

 private:
  static Async<> Answer(Exchange* exchange) {
    CO_TRY_ASSIGN(const std::string body, co_await exchange->ReadBody(100));
    const std::string& target = exchange->request().target;
    const std::string text = StrCat('<', target, ' ', body, '>');
    if (target != "/stream" && target != "/abort")
      co_return co_await exchange->Respond(200, "text/plain", text);
    CO_TRY(co_await exchange->Begin(200, "text/plain", std::nullopt));
    CO_TRY(co_await exchange->Write(text));
    if (target == "/abort") co_return Ok();
    co_return co_await exchange->End();
  }
  static Async<> Chat(Exchange* exchange) {
    if (exchange->request().target != "/chat") co_return MakeError(kInvalid, "no chat here");
    CO_TRY_ASSIGN(const auto socket, co_await exchange->AcceptWebSocket(""));
    for (;;) {
      CO_TRY_ASSIGN(const std::string message, co_await socket->Read(kNever));
      if (message == "bye") break;
      CO_TRY(co_await socket->Write(message));
    }
    co_await socket->Close();
    co_return Ok();
  }
};

class ServerTest : public testing::Test, public Loop {
 protected:
  void Serve(ServerLimits limits = {}) {
    Fd listener = Must(ListenTcp({"127.0.0.1", 0}));
    address_ = Must(LocalAddress(listener.get()));
    server_.emplace(executor(), std::move(listener), &echo_, limits).Start();
  }
  Peer Connect() { return {this, Do(ConnectTcp(address_, kNever))}; }
  // Everything that the server says before it closes the connection.
  std::string Say(std::string_view bytes) {
    Peer client = Connect();
    client.Send(bytes);
    return client.ReceiveToEnd();
  }
  static std::string Get(Peer& client, const std::string& target) {
    client.Send("GET " + target + " HTTP/1.1\r\n\r\n");
    return client.ReceiveThrough(">");
  }
  Result<std::string> Response(Client& client) {
    EXPECT_EQ(Do(client.ReadHead(kNever)).status, 200);
    return Await(client.body().ReadWholeBody(kKiB, kNever));
  }

  Echo echo_;
  HostPort address_;
  std::optional<Server> server_;
};

TEST_F(ServerTest, KeepsAConnectionUntilAskedToClose) {
  Serve();
  Peer client = Connect();
  EXPECT_THAT(Get(client, "/1"),
              AllOf(StartsWith("HTTP/1.1 200 OK\r\n"), EndsWith("\r\n\r\n</1 >")));
  client.Send("GET /2 HTTP/1.1\r\n\r\nGET /3 HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(client.ReceiveToEnd(), AllOf(HasSubstr("</2 >HTTP/1.1 200"), EndsWith("</3 >")));
}

TEST_F(ServerTest, SpeaksTlsAndPlainHttpOnOnePort) {
  const TempDir directory;
  Serve();
  server_->OfferTls(
      Must(tls::Acceptor::WithOwnRoot(directory / "key", directory / "root", {"a.test"})), true);
  EXPECT_THAT(Say("GET /plain HTTP/1.0\r\n\r\n"), EndsWith("</plain >"));
  EXPECT_THAT(Say("\x16 is no handshake"), testing::Not(HasSubstr("HTTP")));

  const std::unique_ptr<Stream> socket = Do(ConnectTcp(address_, kNever));
  Input input(socket.get(), 64 * kKiB);
  tls::TlsStream client(&input);
  const Fd roots =
      Must(MakeSealedFile("roots", Must(tls::IndexRoots(Must(ReadFile(directory / "root"))))));
  Do(client.Connect(Must(tls::MakeClientContext(roots)), "api.a.test", {}, kNever));
  Do(client.Write("GET /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.0\r\n\r\n", kLongEnough));
  EXPECT_THAT(Do(ReadToEnd(&client, kKiB, kNever)), AllOf(HasSubstr("</1 >"), EndsWith("</2 >")));
}

TEST_F(ServerTest, SendsNoChunksToHttp10AndNoBodyForHead) {
  Serve();
  EXPECT_THAT(Say("GET /stream HTTP/1.0\r\n\r\n"), EndsWith("\r\n\r\n</stream >"));
  EXPECT_THAT(Say("HEAD / HTTP/1.0\r\n\r\n"),
              AllOf(HasSubstr("Content-Length: 4\r\n"), EndsWith("\r\n\r\n")));
}

TEST_F(ServerTest, AsksOnlyForABodyThatItWillTake) {
  Serve();
  const std::string head = "PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ";
  EXPECT_THAT(Say(head + "101\r\n\r\n"), StartsWith("HTTP/1.1 413"));
  Peer client = Connect();
  client.Send(head + "2\r\n\r\n");
  EXPECT_EQ(client.ReceiveThrough("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  client.Send("ab");
  EXPECT_THAT(client.ReceiveThrough(">"), EndsWith("</ ab>"));
}

TEST_F(ServerTest, AnUnreadBodyNeverBecomesARequest) {
  Serve();
  EXPECT_THAT(Say("PUT / HTTP/1.1\r\nContent-Length: 101\r\n\r\nGET /hidden HTTP/1.1\r\n\r\n"),
              AllOf(HasSubstr("Connection: close"), EndsWith("limit of 100 bytes")));
  EXPECT_THAT(Say("nonsense\r\n\r\n"), StartsWith("HTTP/1.1 400"));
}

TEST_F(ServerTest, ASlowClientTimesOut) {
  Serve({.client_timeout = 400ms});
  Peer silent = Connect();
  Peer slow_head = Connect();
  slow_head.Send("GET / HTTP/1.1\r\nHo");
  EXPECT_THAT(Say("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\na"),
              AllOf(StartsWith("HTTP/1.1 408"), EndsWith("body did not arrive within 0.4s")));
  EXPECT_THAT(slow_head.ReceiveToEnd(), EndsWith("headers did not arrive within 0.4s"));
  EXPECT_EQ(silent.ReceiveToEnd(), "");
}

TEST_F(ServerTest, TheLongestIdleConnectionGivesWayAtTheLimit) {
  Serve({.connections = 2});
  Peer older = Connect();
  Get(older, "/");
  Peer idlest = Connect();
  Get(idlest, "/");
  Get(older, "/");
  Peer newest = Connect();
  EXPECT_THAT(Get(newest, "/new"), EndsWith("</new >"));
  EXPECT_EQ(idlest.ReceiveToEnd(), "");
  EXPECT_THAT(Get(older, "/old"), EndsWith("</old >"));
}

TEST_F(ServerTest, ABusyConnectionDoesNotGiveWay) {
  Serve({.connections = 1});
  Peer busy = Connect();
  busy.Send("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n");
  busy.ReceiveThrough("Continue");
  EXPECT_EQ(Connect().ReceiveToEnd(), "");
  busy.Send("a");
  EXPECT_THAT(busy.ReceiveThrough(">"), EndsWith("</ a>"));
}

TEST_F(ServerTest, TheClientSendsAndReadsBothKindsOfBody) {
  Serve();
  Client client(Client::At(address_));
  Do(client.Send("POST", "/stream", {}, "whole"));
  EXPECT_EQ(Must(Response(client)), "</stream whole>");
  Do(client.Begin("PUT", "/", {}));
  for (const char* chunk : {"in ", "chunks", ""}) Do(client.WriteChunk(chunk));
  EXPECT_EQ(Must(Response(client)), "</ in chunks>");
}

TEST_F(ServerTest, TheClientSeesAnUnfinishedResponseFailAndReconnects) {
  Serve();
  Client client(Client::At(address_));
  Do(client.Send("GET", "/abort", {}, ""));
  EXPECT_THAT(Response(client), Fails(kUnavailable, "middle of a message"));
  Do(client.Send("GET", "/next", {}, ""));
  EXPECT_EQ(Must(Response(client)), "</next >");
}

TEST_F(ServerTest, AWebSocketEchoesUntilTheServerCloses) {
  Serve();
  Client client(Client::At(address_));
  const auto socket = Do(client.OpenWebSocket("/chat", {}));
  Do(socket->Ping());
  for (const std::string& message :
       {std::string("é"), std::string(), std::string(kMaxWebSocketMessage, 'x')}) {
    Do(socket->Write(message));
    EXPECT_TRUE(Do(socket->Read(kNever)) == message) << message.size();
  }
  Do(socket->Write("bye"));
  EXPECT_THAT(Await(socket->Read(kNever)), Fails(kUnavailable));
}

TEST_F(ServerTest, ClosingAWebSocketEndsTheReadsOnBothSides) {
  Serve();
  Client client(Client::At(address_));
  const auto socket = Do(client.OpenWebSocket("/chat", {}));
  const auto reading = Start(socket->Read(kNever));
  Await(socket->Close());
  EXPECT_THAT(Await(reading), Fails(kUnavailable));
  RunUntil([this] { return !echo_.failure; });
  EXPECT_THAT(echo_.failure, Fails(kUnavailable));
}

TEST_F(ServerTest, AWebSocketMessageHasALimit) {
  Serve();
  Client client(Client::At(address_));
  const auto socket = Do(client.OpenWebSocket("/chat", {}));
  std::ignore = Await(socket->Write(std::string(kMaxWebSocketMessage + 1, 'x')));
  RunUntil([this] { return !echo_.failure; });
  EXPECT_THAT(echo_.failure, Fails(kUnavailable, "limit"));
}

TEST_F(ServerTest, ARefusedWebSocketSaysWhy) {
  Serve();
  EXPECT_THAT(Await(Client(Client::At(address_)).OpenWebSocket("/other", {})),
              Fails(kConflict, "no chat here"));
}

TEST(ParseOrigin, TakesOnlyAPlainHttpOrigin) {
  EXPECT_EQ(Must(Client::ParseOrigin("http://[::1]:7878/")).ToString(), "[::1]:7878");
  EXPECT_EQ(Must(Client::ParseOrigin("http://host")).ToString(), "host:80");
  for (const char* url :
       {"", "host:80", "https://host", "http://", "http://host/v1", "http://host:78780"}) {
    EXPECT_THAT(Client::ParseOrigin(url), Fails(kInvalid)) << url;
  }
}

}  // namespace
}  // namespace space::http
