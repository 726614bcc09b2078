#include "dialer/own_addresses.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include <array>
#include <cstring>

#include "base/fd.h"
#include "policy/reserved.h"

namespace space::dialer {
namespace {

struct Route {
  bool leaves = false;                    // The packet would go to exactly one other host.
  std::optional<policy::Address> source;  // Only for IPv6.
};

int NoteSource(const nlattr* attribute, void* route) {
  std::array<uint64_t, 2> bytes{};
  if (mnl_attr_get_type(attribute) == RTA_PREFSRC &&
      mnl_attr_get_payload_len(attribute) == sizeof(bytes)) {
    std::memcpy(bytes.data(), mnl_attr_get_payload(attribute), sizeof(bytes));
    static_cast<Route*>(route)->source = policy::Address{be64toh(bytes[0]), be64toh(bytes[1])};
  }
  return MNL_CB_OK;
}

Route RouteTo(policy::Address address) {
  alignas(nlmsghdr) std::array<char, 4096> buffer{};
  nlmsghdr* message = mnl_nlmsg_put_header(buffer.data());
  message->nlmsg_type = RTM_GETROUTE;
  message->nlmsg_flags = NLM_F_REQUEST;
  auto* route = static_cast<rtmsg*>(mnl_nlmsg_put_extra_header(message, sizeof(rtmsg)));
  route->rtm_family = address.is_v4() ? AF_INET : AF_INET6;
  route->rtm_dst_len = address.is_v4() ? 32 : 128;
  if (address.is_v4()) {
    mnl_attr_put_u32(message, RTA_DST, htobe32(address.v4()));
  } else {
    const std::array bytes = {htobe64(address.high), htobe64(address.low)};
    mnl_attr_put(message, RTA_DST, sizeof(bytes), bytes.data());
  }
  const Fd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE));
  if (!WriteAll(kernel.get(), {buffer.data(), message->nlmsg_len}) ||
      read(kernel.get(), buffer.data(), buffer.size()) <= 0) {
    return {};
  }
  if (message->nlmsg_type == RTM_NEWROUTE) {
    Route found{.leaves = route->rtm_type == RTN_UNICAST};
    mnl_attr_parse(message, sizeof(rtmsg), NoteSource, &found);
    return found;
  }
  // An address with no route is not the host's own, and a proxy may still reach it. A kernel
  // without IPv6 has no such route either.
  const int error = -static_cast<const nlmsgerr*>(mnl_nlmsg_get_payload(message))->error;
  return {.leaves = error == ENETUNREACH || error == EHOSTUNREACH || error == EOPNOTSUPP};
}

}  // namespace

bool IsOwnAddress(policy::Address address) { return !RouteTo(address).leaves; }

bool IsOnOwnNetwork(policy::Address address) {
  if (address.is_v4()) return false;
  const Route route = RouteTo(address);
  return !route.leaves || (route.source && policy::ShareANetwork(address, *route.source));
}

}  // namespace space::dialer
