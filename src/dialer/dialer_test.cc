#include "dialer/dialer.h"

#include <sys/socket.h>

#include "base/files.h"
#include "dialer/protocol.h"
#include "io/link.h"
#include "io/socket.h"
#include "support/loop.h"

namespace space::dialer {
namespace {

TEST(DialerLease, HoldsWithNoServer) {
  Loop loop;
  const policy::Address loopback = *policy::Address::Parse("127.0.0.1");
  const Fd listener = Must(ListenTcp({"127.0.0.1", 0}));
  const uint16_t port = Must(LocalAddress(listener.get())).port;
  policy::Policy policy;
  policy.rules = {{"allow", true, Must(policy::Destination::Parse(StrCat("127.0.0.1:", port)))}};
  const Fd file = Must(MakeSealedFile("policy", wire::Encode(policy)));

  auto control = Must(MakeSocketPair(SOCK_SEQPACKET));
  auto link = Must(MakeSocketPair(SOCK_SEQPACKET));
  const auto ended = loop.Start(RunDialer(loop.executor(), std::move(control.second)));
  std::optional<Caller> server(std::in_place, loop.executor(), std::move(control.first));
  std::optional<Caller> gateway(std::in_place, loop.executor(), std::move(link.first));
  loop.Do(server->Call(Settings{.reachable_private = {{loopback}}}, After(kLongEnough)));
  loop.Do(server->Call(Admit{"vm"}, After(kLongEnough), {file.get(), link.second.get()}));
  const auto dial = [&] {
    Fd socket;
    const Dialled dialled =
        loop.Do(gateway->Call(Dial{"", loopback, port}, After(kLongEnough), {}, &socket));
    return socket ? "connected" : dialled.refused_by;
  };

  loop.Do(server->Call(Lease::Until(After(0ms)), After(kLongEnough)));
  EXPECT_EQ(dial(), "lease");
  loop.Do(server->Call(Lease::Until(After(1h)), After(kLongEnough)));
  EXPECT_EQ(dial(), "connected");
  loop.Do(server->Call(Lease::Until(After(20ms)), After(kLongEnough)));
  server.reset();
  loop.Await(Sleep(20ms));
  EXPECT_EQ(dial(), "lease");
  gateway.reset();
  EXPECT_THAT(loop.Await(ended), IsOk());
}

TEST(DialerApproval, ComesOnlyFromTheServerAndIsForOnePlace) {
  Loop loop;
  const policy::Address loopback = *policy::Address::Parse("127.0.0.1");
  const Fd listener = Must(ListenTcp({"127.0.0.1", 0}));
  const uint16_t port = Must(LocalAddress(listener.get())).port;
  const Fd file = Must(MakeSealedFile("policy", wire::Encode(policy::Policy{.ask_ms = 1000})));

  auto control = Must(MakeSocketPair(SOCK_SEQPACKET));
  auto link = Must(MakeSocketPair(SOCK_SEQPACKET));
  const auto ended = loop.Start(RunDialer(loop.executor(), std::move(control.second)));
  std::optional<Caller> server(std::in_place, loop.executor(), std::move(control.first));
  Caller gateway(loop.executor(), std::move(link.first));
  loop.Do(server->Call(Settings{.reachable_private = {{loopback}}}, After(kLongEnough)));
  loop.Do(server->Call(Admit{"vm"}, After(kLongEnough), {file.get(), link.second.get()}));
  link.second = Fd();
  const auto refusal = [&] {
    return loop.Do(gateway.Call(Dial{"", loopback, port}, After(kLongEnough))).refused_by;
  };

  loop.Do(server->Call(Approve{"vm", "127.0.0.1", 1}, After(kLongEnough)));
  loop.Do(server->Call(Approve{"vm", "a.test", port}, After(kLongEnough)));
  EXPECT_EQ(refusal(), "default");
  loop.Do(server->Call(Approve{"vm", "127.0.0.1", port}, After(kLongEnough)));
  EXPECT_EQ(refusal(), "");
  EXPECT_THAT(loop.Await(gateway.Call(Approve{"vm", "127.0.0.1", port}, After(kLongEnough))),
              Fails(ErrorKind::kUnavailable));
  server.reset();
  EXPECT_THAT(loop.Await(ended), IsOk());
}

}  // namespace
}  // namespace space::dialer
