// IP addresses and ranges. IPv4 is held in its IPv6-mapped form, so the two spellings are one
// value.
#pragma once

#include <sys/socket.h>

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace space::policy {

struct Address {
  uint64_t high = 0;
  uint64_t low = 0;

  static constexpr Address FromV4(uint32_t number) { return {0, 0xffff'0000'0000U | number}; }
  // Dotted decimal or IPv6. Octal, hexadecimal and short IPv4 forms are not addresses.
  static std::optional<Address> Parse(std::string_view text);

  bool is_v4() const { return high == 0 && low >> 32 == 0xffff; }
  uint32_t v4() const { return static_cast<uint32_t>(low); }
  // The IPv4 address inside a NAT64 or 6to4 address. Any other address is returned unchanged.
  Address Unwrapped() const;
  std::string ToString() const;
  auto operator<=>(const Address&) const = default;
};

struct Range {
  Address base;
  uint8_t bits = 128;  // Of the IPv6 form.

  // "10.0.0.0/8", or an address alone.
  static Result<Range> Parse(std::string_view text);

  bool Contains(Address address) const;
  bool is_single() const { return bits == 128; }
  bool is_everything() const { return bits == (base.is_v4() ? 96 : 0); }
  std::string ToString() const;
  bool operator==(const Range&) const = default;
};

struct Endpoint {
  Address address;
  uint16_t port = 0;

  static Endpoint From(const sockaddr* socket_address);
  // Returns the size.
  socklen_t Fill(sockaddr_storage* out) const;
  // "10.0.0.1:53" or "[::1]:53".
  std::string ToString() const;
  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace space::policy
