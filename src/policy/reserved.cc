#include "policy/reserved.h"

#include <algorithm>

namespace space::policy {
namespace {

std::vector<Range> Ranges(std::string_view list) {
  std::vector<Range> ranges;
  for (const std::string_view text : Split(list, ' ')) ranges.push_back(*Range::Parse(text));
  return ranges;
}

bool InAny(const std::vector<Range>& ranges, Address address) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.Contains(address); });
}

}  // namespace

Reach ReachOf(Address address, const std::vector<Range>& listed,
              const std::vector<Range>& extra_private) {
  // Never reachable: the kernel takes unspecified addresses for loopback; the rest aren't unicast.
  static const std::vector<Range> kNever = Ranges("0.0.0.0/8 224.0.0.0/3 ::/128 ff00::/8");
  // 100.64/10 and 192.0.0/24 hold metadata services, and 168.63.129.16 is Azure's. 2001::/23 holds
  // Teredo, whose addresses wrap IPv4 ones. 34.118.224/20 and 2600:2d00:0:4::/64 are GKE's
  // Services, and are not routed on the internet.
  static const std::vector<Range> kPrivate = Ranges(
      "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16 169.254.0.0/16 172.16.0.0/12 "
      "192.0.0.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 2001::/23 "
      "34.118.224.0/20 2600:2d00:0:4::/64");
  static const Range kGlobalV6 = *Range::Parse("2000::/3");

  const Address inner = address.Unwrapped();
  if (InAny(kNever, inner)) return Reach::kPrivate;
  if (InAny(listed, inner)) return Reach::kListed;
  if (InAny(extra_private, inner) || InAny(extra_private, address)) return Reach::kPrivate;
  const bool global = inner.is_v4() || kGlobalV6.Contains(inner);
  return global && !InAny(kPrivate, inner) ? Reach::kPublic : Reach::kPrivate;
}

bool ShareANetwork(Address a, Address b) {
  return !a.is_v4() && !b.is_v4() && a == a.Unwrapped() && a.high >> 8 == b.high >> 8;
}

}  // namespace space::policy
