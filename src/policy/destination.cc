#include "policy/destination.h"

#include <algorithm>

namespace space::policy {
namespace {

constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 63;

// Whether inet_aton or a URL parser would read a number. To them, "0x7f.0x1" is an address.
bool IsNumber(std::string_view label) {
  const bool hexadecimal = label.starts_with("0x");
  return label.find_first_not_of(hexadecimal ? "0123456789abcdef" : "0123456789",
                                 hexadecimal ? 2 : 0) == std::string_view::npos;
}

std::string_view FaultOf(std::string_view name) {
  if (name.find("://") != std::string_view::npos || name.find('/') != std::string_view::npos)
    return "give the host alone, with no scheme or path";
  if (std::ranges::any_of(name, [](char c) { return (c & 0x80) != 0; }))
    return "write it in ASCII, with xn-- labels";
  if (name.find('*') != std::string_view::npos)
    return "a wildcard is written *.example.com, and only where wildcards are taken";
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string_view::npos)
    return "it may hold only letters, digits, '-', '_' and '.'";
  const std::vector<std::string_view> labels = Split(name, '.');
  if (labels.size() < 2) return "it needs at least two labels, as in example.com";
  const auto misfit = [](auto label) { return label.empty() || label.size() > kMaxLabelBytes; };
  if (name.size() > kMaxNameBytes || std::ranges::any_of(labels, misfit))
    return "a label is 1 to 63 characters, and the whole at most 253";
  return IsNumber(labels.back()) ? "it ends in a number, like an address" : "";
}

}  // namespace

std::string CanonicalHost(std::string_view host) {
  if (host.ends_with('.')) host.remove_suffix(1);
  return ToLower(host);
}

Result<std::string> ParseName(std::string_view text) {
  std::string name = CanonicalHost(text);
  if (const std::string_view fault = FaultOf(name); !fault.empty())
    return MakeError(ErrorKind::kInvalid, Quote(text), " is not a host name: ", fault);
  return name;
}

Result<Destination> Destination::Parse(std::string_view text) {
  Destination destination;
  std::string_view host = text;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && text.find("://") == std::string_view::npos &&
      (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    const uint16_t port = ParseInt<uint16_t>(text.substr(colon + 1)).value_or(0);
    if (port == 0)
      return MakeError(ErrorKind::kInvalid, Quote(text), ": a port is from 1 to 65535");
    destination.ports = {port};
    host = text.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (Address::Parse(host.substr(0, host.find('/')))) {
    destination.kind = Kind::kRange;
    TRY_ASSIGN(destination.range, Range::Parse(host));
    return destination;
  }
  if (host.starts_with("*.")) {
    destination.kind = Kind::kSubdomains;
    host.remove_prefix(2);
  }
  TRY_ASSIGN(destination.name, ParseName(host));
  return destination;
}

Result<Destination> Destination::ParseHost(std::string_view text) {
  TRY_ASSIGN(Destination destination, Parse(text));
  if (destination.is_name()) return destination;
  return MakeError(ErrorKind::kInvalid, Quote(text), " is an address, and a name is needed here");
}

std::string Destination::ToString() const {
  std::string host = kind == Kind::kSubdomains ? "*." + name : name;
  if (!is_name()) host = range.base.is_v4() ? range.ToString() : StrCat('[', range.ToString(), ']');
  return ports.empty() ? host : StrCat(host, ':', ports.front());
}

bool Destination::HasName(std::string_view other) const {
  if (kind == Kind::kName) return other == name;
  return kind == Kind::kSubdomains && other.size() > name.size() && other.ends_with(name) &&
         other[other.size() - name.size() - 1] == '.';
}

bool Destination::HasPort(uint16_t port) const {
  return ports.empty() || std::ranges::count(ports, port) > 0;
}

bool Destination::Covers(const Destination& other) const {
  const bool names = other.kind == Kind::kSubdomains
                         ? kind == Kind::kSubdomains && (name == other.name || HasName(other.name))
                         : HasName(other.name);
  const auto has = [this](uint16_t port) { return HasPort(port); };
  return names &&
         (ports.empty() || (!other.ports.empty() && std::ranges::all_of(other.ports, has)));
}

bool AnyHas(const std::vector<Destination>& hosts, std::string_view name, uint16_t port) {
  return std::ranges::any_of(
      hosts, [&](const Destination& host) { return host.HasName(name) && host.HasPort(port); });
}

}  // namespace space::policy
