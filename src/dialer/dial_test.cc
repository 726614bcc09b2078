// The requests are those of a gateway that a guest has taken over. Every address and every name
// here leads to this test's own listener, so a check that fails reaches nothing else.
#include "dialer/dial.h"

#include <poll.h>

#include "dialer/own_addresses.h"
#include "io/socket.h"
#include "support/loop.h"

namespace space::dialer {
namespace {

using namespace std::string_literals;

const policy::Address kLoopback = *policy::Address::Parse("127.0.0.1");

policy::Rule Rule(bool allow, std::string_view to) {
  return {allow ? "allow" : "deny", allow, Must(policy::Destination::Parse(to))};
}

class DialTest : public testing::Test, public Loop {
 protected:
  DialTest() {
    sockaddr_storage storage{};
    const socklen_t size = policy::Endpoint{kLoopback, 0}.Fill(&storage);
    Must(CheckSystem(bind(resolver_.get(), reinterpret_cast<sockaddr*>(&storage), size), "bind"));
    settings_.resolvers = {{kLoopback, Must(LocalAddress(resolver_.get())).port}};
    resolving_.Spawn(Resolve());
  }
  ~DialTest() override {
    resolver_.Close();
    Await(resolving_.Join());
  }

  // The rule that refused it, or "connected".
  std::string Outcome(const std::string& name, bool udp = false) {
    const Connection made = Do(DialFor(&settings_, &policy_, {name, kLoopback, port_, udp}));
    EXPECT_EQ(static_cast<bool>(made.socket), made.outcome.refused_by.empty());
    if (made.socket && !udp) Do(AcceptSocket(&listener_));
    pollfd waiting{listener_.get(), POLLIN, 0};
    EXPECT_EQ(poll(&waiting, 1, 0), 0);
    return made.socket ? "connected" : made.outcome.refused_by;
  }
  policy::Rule AllowName() const { return Rule(true, StrCat("a.test:", port_)); }

  AsyncFd listener_{executor(), Must(ListenTcp({"127.0.0.1", 0}))};
  const uint16_t port_ = Must(LocalAddress(listener_.get())).port;
  Settings settings_{.reachable_private = {{kLoopback}}};
  policy::Policy policy_;
  int queries_ = 0;
  std::function<void()> on_query_ = [] {};

 private:
  Task<> Resolve() {
    while (co_await resolver_.WaitReadable(kNever)) {
      while (AnswerOne()) ++queries_;
    }
  }

  bool AnswerOne() {
    std::string query(512, '\0');
    sockaddr_storage from{};
    auto* address = reinterpret_cast<sockaddr*>(&from);
    socklen_t size = sizeof(from);
    if (recvfrom(resolver_.get(), query.data(), query.size(), 0, address, &size) < 0) return false;
    on_query_();
    const std::string question = query.substr(12, query.find('\0', 12) + 5 - 12);
    const bool wants_a = question.ends_with("\0\1\0\1"s);
    const std::string reply =
        StrCat(query.substr(0, 2), "\x81\x80\0\1\0"s, wants_a ? '\1' : '\0', "\0\0\0\0"s, question,
               wants_a ? "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1"s : "");
    return sendto(resolver_.get(), reply.data(), reply.size(), 0, address, size) > 0;
  }

  AsyncFd resolver_{executor(), Fd(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))};
  TaskGroup resolving_{executor()};
};

TEST_F(DialTest, ADeniedNameIsNotLookedUp) {
  policy_.rules = {Rule(false, "b.test"), AllowName(), Rule(true, "127.0.0.1")};
  EXPECT_EQ(Outcome("B.test."), "deny");
  EXPECT_EQ(Outcome("c.test"), "default");
  EXPECT_EQ(Outcome("c.test", true), "default");
  EXPECT_EQ(queries_, 0);
  EXPECT_EQ(Outcome("A.test"), "connected");
  EXPECT_GT(queries_, 0);
}

TEST_F(DialTest, RecordsAreLookedUpOnlyForAnAllowedNameThatIsNotPrivate) {
  const auto look_up = [this](const std::string& name, policy::RecordType type) {
    return Await(LookUpFor(&settings_, &policy_, {name, type}));
  };
  policy_ = {.rules = {AllowName()}, .ask_ms = 1000};
  EXPECT_EQ(Must(look_up("b.a.test", policy::RecordType::kTxt)).refused_by, "default");
  EXPECT_THAT(look_up("a.test", policy::RecordType{252}), Fails(ErrorKind::kInvalid));
  EXPECT_EQ(queries_, 0);
  EXPECT_EQ(Must(look_up("_db._tcp.a.test", policy::RecordType::kSrv)).refused_by, "");
  EXPECT_GT(queries_, 0);
  settings_.reachable_private.clear();
  EXPECT_EQ(Must(look_up("_db._tcp.a.test", policy::RecordType::kSrv)).refused_by, "private");
}

TEST_F(DialTest, AnApprovalOpensOnlyWhatThePolicyWouldAskAbout) {
  const auto approved = [this](const std::string& name) {
    return Do(DialFor(&settings_, &policy_, {name, kLoopback, port_}, true)).outcome.refused_by;
  };
  EXPECT_EQ(approved("a.test"), "default");
  policy_ = {.rules = {Rule(false, "b.test")}, .ask_ms = 1000};
  EXPECT_EQ(approved("b.test"), "deny");
  EXPECT_EQ(Outcome("a.test"), "default");
  EXPECT_EQ(queries_, 0);
  EXPECT_EQ(approved("a.test"), "");
  settings_.reachable_private.clear();
  EXPECT_EQ(approved("a.test"), "private");
}

TEST_F(DialTest, AnAddressCannotPassForAName) {
  policy_.default_allow = true;
  for (const char* name : {"127.0.0.1", "127.1", "0x7f.1", "localhost", "a.test\r\nA: 1"}) {
    EXPECT_THAT(Await(DialFor(&settings_, &policy_, {name, kLoopback, port_})),
                Fails(ErrorKind::kInvalid));
  }
}

TEST_F(DialTest, AnAllowedNameDoesNotAllowItsAddressOrUdp) {
  policy_.rules = {AllowName()};
  EXPECT_EQ(Outcome(""), "default");
  EXPECT_EQ(Outcome("a.test", true), "udp");
  policy_.rules.push_back(Rule(true, "127.0.0.1"));
  EXPECT_EQ(Outcome(""), "connected");
  EXPECT_EQ(Outcome("a.test", true), "connected");
}

TEST_F(DialTest, ADeniedAddressStopsANameThatResolvesToIt) {
  policy_.rules = {Rule(false, "127.0.0.0/8"), AllowName()};
  EXPECT_EQ(Outcome("a.test"), "deny");
}

TEST_F(DialTest, NoPolicyOpensAPrivateAddress) {
  policy_ = {{AllowName(), Rule(true, "127.0.0.1")}, true};
  settings_.reachable_private.clear();
  EXPECT_EQ(Outcome(""), "private");
  EXPECT_EQ(Outcome("", true), "private");
  EXPECT_EQ(Outcome("a.test"), "private");
}

TEST_F(DialTest, NotEvenTheOperatorOpensTheApisPort) {
  EXPECT_TRUE(IsOwnAddress(kLoopback));
  policy_.default_allow = true;
  EXPECT_EQ(Outcome(""), "connected");
  settings_.api_port = port_;
  EXPECT_EQ(Outcome(""), "private");
  EXPECT_EQ(Outcome("a.test"), "private");
}

TEST_F(DialTest, APolicyThatChangesDuringTheLookupCounts) {
  policy_.rules = {AllowName()};
  on_query_ = [this] { policy_ = {}; };
  EXPECT_EQ(Outcome("a.test"), "default");
}

TEST_F(DialTest, WhatFollowsAProxysAnswerIsTheTunnels) {
  policy_.rules = {AllowName()};
  settings_.proxy = Proxy{"127.0.0.1", port_, "me:pw"};
  settings_.proxy_resolves = true;
  const auto dial = [this](std::string_view answer) {
    const auto pending = Start(DialFor(&settings_, &policy_, {"a.test", kLoopback, port_}));
    Peer proxy(this, Do(Accept(&listener_)));
    EXPECT_EQ(proxy.ReceiveThrough("\r\n\r\n"),
              StrCat("CONNECT a.test:", port_, " HTTP/1.1\r\nHost: a.test:", port_,
                     "\r\nProxy-Authorization: Basic bWU6cHc=\r\n\r\n"));
    proxy.Send(answer);
    return Await(pending);
  };
  SocketStream tunnel(executor(), Must(dial("HTTP/1.1 200 OK\r\n\r\nSSH-2.0")).socket);
  EXPECT_EQ(Do(ReadToEnd(&tunnel, 100, kNever)), "SSH-2.0");
  EXPECT_THAT(dial("HTTP/1.1 407 No\r\n\r\n"), Fails(ErrorKind::kUnavailable, "407"));
  EXPECT_EQ(queries_, 0);
}

}  // namespace
}  // namespace space::dialer
