#include "policy/address.h"

#include <arpa/inet.h>

#include <array>
#include <cstring>

namespace space::policy {
namespace {

using Wide = unsigned __int128;

Wide ToWide(Address address) { return static_cast<Wide>(address.high) << 64 | address.low; }
Wide Mask(uint8_t bits) { return bits == 0 ? 0 : ~Wide{0} << (128 - std::min<int>(bits, 128)); }

Address FromV6(const in6_addr& bytes) {
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(bytes);
  return {be64toh(halves[0]), be64toh(halves[1])};
}

in6_addr ToV6(Address address) {
  return std::bit_cast<in6_addr>(std::array{htobe64(address.high), htobe64(address.low)});
}

}  // namespace

std::optional<Address> Address::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) {
    return FromV4(ntohl(v4.s_addr));
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, terminated.c_str(), &v6) == 1) return FromV6(v6);
  return std::nullopt;
}

Address Address::Unwrapped() const {
  if (high == 0x0064'ff9b'0000'0000 && low >> 32 == 0) return FromV4(v4());
  if (high >> 48 == 0x2002) return FromV4(static_cast<uint32_t>(high >> 16));
  return *this;
}

std::string Address::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const in6_addr bytes = ToV6(*this);
  return is_v4() ? inet_ntop(AF_INET, &bytes.s6_addr[12], text.data(), text.size())
                 : inet_ntop(AF_INET6, &bytes, text.data(), text.size());
}

Result<Range> Range::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string_view first = text.substr(0, slash);
  const std::optional<Address> base = Address::Parse(first);
  const int width = first.find(':') == std::string_view::npos ? 32 : 128;
  const auto length =
      slash == std::string_view::npos ? width : ParseInt<uint8_t>(text.substr(slash + 1));
  if (!base || !length || *length > width) {
    return MakeError(ErrorKind::kInvalid, Quote(text),
                     " is not an address or a range such as 203.0.113.0/24");
  }
  const auto bits = static_cast<uint8_t>(*length + 128 - width);
  const Wide start = ToWide(*base) & Mask(bits);
  return Range{{static_cast<uint64_t>(start >> 64), static_cast<uint64_t>(start)}, bits};
}

bool Range::Contains(Address address) const {
  return address.is_v4() == base.is_v4() && (ToWide(address) & Mask(bits)) == ToWide(base);
}

std::string Range::ToString() const {
  return StrCat(base.ToString(), '/', bits - (base.is_v4() ? 96 : 0));
}

Endpoint Endpoint::From(const sockaddr* socket_address) {
  if (socket_address->sa_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, socket_address, sizeof(v4));
    return {Address::FromV4(ntohl(v4.sin_addr.s_addr)), ntohs(v4.sin_port)};
  }
  sockaddr_in6 v6{};
  std::memcpy(&v6, socket_address, sizeof(v6));
  return {FromV6(v6.sin6_addr), ntohs(v6.sin6_port)};
}

socklen_t Endpoint::Fill(sockaddr_storage* out) const {
  const sockaddr_in v4{AF_INET, htons(port), {htonl(address.v4())}, {}};
  const sockaddr_in6 v6{AF_INET6, htons(port), 0, ToV6(address), 0};
  const socklen_t size = address.is_v4() ? sizeof(v4) : sizeof(v6);
  std::memcpy(out, address.is_v4() ? static_cast<const void*>(&v4) : &v6, size);
  return size;
}

std::string Endpoint::ToString() const {
  return address.is_v4() ? StrCat(address.ToString(), ':', port)
                         : StrCat('[', address.ToString(), "]:", port);
}

}  // namespace space::policy
