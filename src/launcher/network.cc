#include "launcher/network.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/tcp.h>
#include <nftables/libnftables.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <functional>
#include <memory>

#include "base/files.h"
#include "base/guest_link.h"
#include "base/log.h"
#include "launcher/protocol.h"

namespace space::launcher {
namespace {

constexpr uint16_t kPort = 15001;

sockaddr_in AddressOf(uint32_t address, uint16_t port = 0) {
  return {AF_INET, htons(port), {htonl(address)}, {}};
}

Result<Fd> MakeSocket(int type, int protocol = 0) {
  return OwnFd(socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol), "making a socket");
}

Result<> Configure(std::string_view link, uint64_t call, ifreq request) {
  TRY_ASSIGN(const Fd control, MakeSocket(SOCK_DGRAM));
  link.copy(request.ifr_name, IFNAMSIZ - 1);
  return CheckSystem(ioctl(control.get(), call, &request), "setting up ", link);
}

Result<> Raise(std::string_view link) {
  return Configure(link, SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
}

std::string RateRules(uint64_t mib_per_s) {
  const std::string police =
      StrCat(kTapName, " limit rate over ", mib_per_s, " mbytes/second drop");
  return StrCat("table ip space {\n",
                "chain from_guest { type filter hook prerouting priority raw;\n", "iifname ",
                police, "\n}\n", "chain to_guest { type filter hook postrouting priority filter;\n",
                "oifname ", police, "\n}\n}\n");
}

// With no socket to hand a packet to, the first rule does not match. The second then lets the
// kernel refuse it: nothing else in the namespace listens.
Result<> LoadRules(uint64_t mib_per_s) {
  const std::string from_guest = StrCat("iifname ", kTapName, " ip saddr ", kGuestAddress);
  std::string rules =
      "table ip space { chain guest { type filter hook prerouting priority mangle; policy drop;\n";
  for (const char* protocol : {"tcp", "udp"}) {
    rules += StrCat(from_guest, " meta l4proto ", protocol, " tproxy to :", kPort, " accept\n",
                    from_guest, " meta l4proto ", protocol, " accept\n");
  }
  rules += "}\n}\n";
  const std::unique_ptr<nft_ctx, void (*)(nft_ctx*)> nft(nft_ctx_new(NFT_CTX_DEFAULT),
                                                         nft_ctx_free);
  nft_ctx_buffer_error(nft.get());
  const auto load = [&nft](const std::string& text, std::string_view needs) -> Result<> {
    if (nft_run_cmd_from_buffer(nft.get(), text.c_str()) == 0) return Ok();
    return MakeError(ErrorKind::kUnsupported, "the host's kernel needs ", needs, ": ",
                     Split(nft_ctx_get_error_buffer(nft.get()), '\n').front());
  };
  // One gateway core cannot reach this rate, and nft_limit's arithmetic overflows not far above it.
  constexpr uint64_t kUnlimited = 10'000;
  const bool limited = mib_per_s > 0 && mib_per_s < kUnlimited;
  const Result<> both = load(rules + (limited ? RateRules(mib_per_s) : ""),
                             limited ? "nft_limit" : "nf_tables and nft_tproxy");
  if (both || !limited) return both;
  TRY(load(rules, "nf_tables and nft_tproxy"));
  LogIfFailed(both, "only its gateway's CPU limits a VM's network");
  return Ok();
}

// `ip route add local default dev lo table main`: every address but the guest's is this host's.
Result<> ClaimEveryAddress() {
  alignas(nlmsghdr) std::array<char, 1024> buffer{};
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = RTM_NEWROUTE;
  request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE;
  *static_cast<rtmsg*>(mnl_nlmsg_put_extra_header(request, sizeof(rtmsg))) = {
      .rtm_family = AF_INET,
      .rtm_table = RT_TABLE_MAIN,
      .rtm_protocol = RTPROT_STATIC,
      .rtm_scope = RT_SCOPE_HOST,
      .rtm_type = RTN_LOCAL};
  mnl_attr_put_u32(request, RTA_OIF, if_nametoindex("lo"));
  TRY_ASSIGN(const Fd kernel, OwnFd(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), "netlink"));
  TRY(WriteAll(kernel.get(), {buffer.data(), request->nlmsg_len}));
  const ssize_t size = read(kernel.get(), buffer.data(), buffer.size());
  return CheckSystem(size < 0 ? size : mnl_cb_run(buffer.data(), size, 0, 0, nullptr, nullptr),
                     "adding a route");
}

// The tap gets its address last. So if it has one, the rules are loaded and there is nothing to do.
Result<> SetUp(uint64_t mib_per_s) {
  if (Configure(kTapName, SIOCGIFADDR, {})) return Ok();
  TRY(LoadRules(mib_per_s));
  TRY(Raise("lo"));
  TRY(ClaimEveryAddress());
  for (const auto& [call, number] :
       {std::pair(SIOCSIFADDR, kGatewayAddress), {SIOCSIFNETMASK, kGuestNetmask}}) {
    TRY(Configure(kTapName, call, {.ifr_ifru = {std::bit_cast<sockaddr>(AddressOf(number))}}));
  }
  return Ok();
}

Result<Fd> Bound(int type, std::initializer_list<std::pair<int, int>> options) {
  TRY_ASSIGN(Fd fd, MakeSocket(type));
  const int on = 1;
  TRY(CheckSystem(setsockopt(fd.get(), SOL_IP, IP_TRANSPARENT, &on, sizeof(on)), "IP_TRANSPARENT"));
  for (const auto& [level, option] : options)
    TRY(CheckSystem(setsockopt(fd.get(), level, option, &on, sizeof(on)), "setsockopt"));
  const auto any = std::bit_cast<sockaddr>(AddressOf(INADDR_ANY, kPort));
  TRY(CheckSystem(bind(fd.get(), &any, sizeof(any)), "binding the gateway's socket"));
  return fd;
}

Result<> MakeDatagramSockets(uint64_t mib_per_s, std::vector<Fd>* made) {
  TRY(SetUp(mib_per_s));
  TRY_ASSIGN(made->emplace_back(), Bound(SOCK_DGRAM, {{SOL_IP, IP_RECVORIGDSTADDR}}));
  TRY_ASSIGN(made->emplace_back(), MakeSocket(SOCK_RAW, IPPROTO_RAW));
  const auto guest = std::bit_cast<sockaddr>(AddressOf(kGuestAddress));
  return CheckSystem(connect(made->back().get(), &guest, sizeof(guest)), "reaching the guest");
}

Result<> MakeStreamSocket(std::vector<Fd>* made) {
  // Accepted sockets inherit these.
  TRY_ASSIGN(made->emplace_back(), Bound(SOCK_STREAM, {{SOL_SOCKET, SO_REUSEADDR},
                                                       {SOL_SOCKET, SO_KEEPALIVE},
                                                       {IPPROTO_TCP, TCP_NODELAY}}));
  return CheckSystem(listen(made->back().get(), 512), "listening for the guest");
}

Result<> Enter(const Fd& vmm) {
  const auto current = [] {
    std::error_code ignored;
    return std::filesystem::read_symlink("/proc/self/ns/net", ignored);
  };
  const std::filesystem::path hosts = current();
  TRY(CheckSystem(setns(vmm.get(), CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)),
                  "entering the VM's network"));
  // Loading a guest's rules into the host's namespace would cut the host off from the network.
  if (current() == hosts)
    return MakeError(ErrorKind::kConflict, "the VM has no network of its own");
  return Ok();
}

// Runs in a child, because without root a process cannot return from the VMM's user namespace.
Result<Child> InChild(const std::function<Result<>()>& enter, const MakeFiles& make) {
  return MakeFilesInChild("setting up the VM's network", [&](std::vector<Fd>* made) -> Result<> {
    TRY(enter());
    return make(made);
  });
}

}  // namespace

Result<Child> OpenDatagramSockets(const Fd& vmm, uint64_t mib_per_s) {
  return InChild([&] { return Enter(vmm); }, std::bind_front(MakeDatagramSockets, mib_per_s));
}

Result<Child> OpenStreamSocket(const Fd& vmm) {
  return InChild([&] { return Enter(vmm); }, MakeStreamSocket);
}

Result<> TryNetwork() {
  Fd tap;
  const auto enter_new = [&tap]() -> Result<> {
    TRY(CheckSystem(unshare(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)),
                    "making a namespace"));
    TRY_ASSIGN(tap, MakeTap());
    return Ok();
  };
  TRY_ASSIGN(const Child child, InChild(enter_new, std::bind_front(MakeDatagramSockets, 0)));
  return AwaitFiles(child).status();
}

Result<Fd> MakeTap() {
  if (const std::string setting = "/proc/sys/net/ipv6/conf/default/disable_ipv6"; Exists(setting)) {
    TRY(WriteFile(setting, "1"));
  }
  TRY_ASSIGN(Fd tap, Open("/dev/net/tun", O_RDWR | O_NONBLOCK));
  ifreq request{};
  kTapName.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  TRY(CheckSystem(ioctl(tap.get(), TUNSETIFF, &request), "making the tap"));
  // Every tap has the same MAC address, so that the ARP cache in a snapshot stays right.
  TRY(Configure(kTapName, SIOCSIFHWADDR, {.ifr_ifru = {{ARPHRD_ETHER, {2, 0, 0, 0, 0, 1}}}}));
  TRY(Raise(kTapName));
  return tap;
}

}  // namespace space::launcher
