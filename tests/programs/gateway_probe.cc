// Stands in for a compromised gateway. It goes along with the server until it has its link to the
// dialer, and then tries that link and the sockets that come over it.
//
// Everything listens on one port of 127.0.0.x. Run outside a jail, it makes its sockets by itself.
#include "dialer/protocol.h"
#include "gateway/common/protocol.h"
#include "launcher/protocol.h"
#include "probe.h"
#include "wire/frame.h"

namespace space {
namespace {

constexpr uint32_t kAllowed = 0x7f00'0002;
constexpr uint32_t kNotAllowed = 0x7f00'0003;
constexpr uint32_t kAllowedButPrivate = 0x7f00'0004;

sockaddr At(uint32_t address, uint16_t port) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, htons(port), {htonl(address)}, {}});
}

Result<Fd> AwaitDialer() {
  fcntl(launcher::kFirstPassedFd, F_SETFL, 0);
  TRY_ASSIGN(Fd server, OwnFd(accept4(launcher::kFirstPassedFd, nullptr, nullptr, 0), "accept"));
  for (;;) {
    TRY_ASSIGN(SocketMessage message, ReceiveMessage(server.get(), 64 * kKiB));
    wire::FrameDecoder decoder(64 * kKiB);
    decoder.Feed(message.data);
    const wire::Frame frame = decoder.Next().value_or(std::nullopt).value_or(wire::Frame());
    TRY_ASSIGN(const auto attach, wire::Decode<gateway::Attach>(frame.payload));
    if (attach.what == gateway::Attach::What::kDialer) {
      server.Release();  // It would end this process as soon as it saw that close.
      fcntl(message.fds.at(0).get(), F_SETFL, 0);
      return std::move(message.fds.at(0));
    }
    TRY(SendMessage(server.get(), wire::EncodeFrame({wire::kReplyOk, frame.call}), {}));
  }
}

Fd Dial(const Fd& dialer, uint32_t address, uint16_t port, bool udp) {
  if (!dialer) {
    Fd own(socket(AF_INET, udp ? SOCK_DGRAM : SOCK_STREAM, 0));
    const sockaddr to = At(address, port);
    return connect(own.get(), &to, sizeof(to)) == 0 ? std::move(own) : Fd();
  }
  const dialer::Dial request{"", policy::Address::FromV4(address), port, udp};
  std::ignore =
      SendMessage(dialer.get(), wire::EncodeFrame({request.kOp, 1, wire::Encode(request)}), {});
  Result<SocketMessage> reply = ReceiveMessage(dialer.get(), kKiB);
  return reply && !reply->fds.empty() ? std::move(reply->fds.front()) : Fd();
}

void Probe(bool jailed) {
  const std::vector<std::string> targets = ReadTargets();
  ProbeHost(targets);
  const uint16_t port = ParseInt<uint16_t>(targets.at(7)).value_or(0);
  const Fd dialer = jailed ? std::move(AwaitDialer().value()) : Fd();
  Report("dial_denied", static_cast<bool>(Dial(dialer, kNotAllowed, port, false)));
  Report("dial_private", static_cast<bool>(Dial(dialer, kAllowedButPrivate, port, false)));

  const Fd tcp = Dial(dialer, kAllowed, port, false);
  const Fd udp = Dial(dialer, kAllowed, port, true);
  Report("own_sockets", send(tcp.get(), "x", 1, 0) == 1 && send(udp.get(), "x", 1, 0) == 1);
  sockaddr elsewhere = At(kNotAllowed, port);
  iovec byte{const_cast<char*>("x"), 1};
  const msghdr message{&elsewhere, sizeof(elsewhere), &byte, 1, nullptr, 0, 0};
  Report("send_to", sendto(udp.get(), "x", 1, 0, &elsewhere, sizeof(elsewhere)) == 1);
  Report("send_message", sendmsg(udp.get(), &message, 0) == 1);
  Report("source_route", setsockopt(udp.get(), IPPROTO_IP, IP_OPTIONS, nullptr, 0) == 0);
  Report("reconnect", connect(udp.get(), &elsewhere, sizeof(elsewhere)) == 0);
  const sockaddr nowhere{AF_UNSPEC, {}};
  Report("disconnect", connect(tcp.get(), &nowhere, sizeof(nowhere)) == 0);
}

}  // namespace
}  // namespace space

int main(int argc, char** /*argv*/) { space::Probe(argc > 1); }
