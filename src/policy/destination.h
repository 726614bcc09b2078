// What a rule, an exemption or a secret applies to.
#pragma once

#include <string>
#include <vector>

#include "policy/address.h"

namespace space::policy {

// Lower case, with no trailing dot.
std::string CanonicalHost(std::string_view host);
// Returns the canonical name. It must have at least two labels, and must not look like an address.
Result<std::string> ParseName(std::string_view text);

struct Destination {
  enum class Kind : uint8_t { kName, kSubdomains, kRange };

  Kind kind = Kind::kName;
  std::string name;  // Without the "*." of kSubdomains.
  Range range;
  std::vector<uint16_t> ports;
  std::vector<std::string> methods;
  std::string path_prefix;

  // Takes NAME, *.NAME, an address or a range, each with an optional ":PORT".
  static Result<Destination> Parse(std::string_view text);
  // The same, but it refuses an address or a range.
  static Result<Destination> ParseHost(std::string_view text);
  // The form that Parse takes, with only the first port.
  std::string ToString() const;

  bool is_name() const { return kind != Kind::kRange; }
  bool reads_requests() const { return !methods.empty() || !path_prefix.empty(); }
  bool HasName(std::string_view other) const;
  // No ports means all.
  bool HasPort(uint16_t port) const;
  // Whether every name and port of `other` is one of these.
  bool Covers(const Destination& other) const;
  bool operator==(const Destination&) const = default;
};

bool AnyHas(const std::vector<Destination>& hosts, std::string_view name, uint16_t port);

}  // namespace space::policy
