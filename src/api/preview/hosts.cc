#include "api/preview/hosts.h"

#include <algorithm>

#include "policy/destination.h"
#include "sandbox/access/ports.h"

namespace space::api::preview {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool IsLabel(std::string_view label) {
  return label.size() <= 63 && IsMadeOf(label, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

}  // namespace

Result<std::string> ParseDomain(std::string_view text) {
  constexpr size_t kLongest = 253 - std::string_view("65535-.").size() - kUuidLayout.size();
  const std::string domain = policy::CanonicalHost(text);
  const std::vector<std::string_view> labels = Split(domain, '.');
  if (domain.size() <= kLongest && std::ranges::all_of(labels, IsLabel) &&
      !IsMadeOf(labels.back(), kDigits)) {
    return domain;
  }
  return MakeError(ErrorKind::kInvalid, Quote(text),
                   " is not a domain such as preview.example.com, with no scheme, port or *");
}

std::string Hosts::Url(const Address& address) const {
  return StrCat(https_ ? "https://" : "http://", address.port, '-', address.sandbox.uuid(), '.',
                domain_, ':', api_port_, '/');
}

std::optional<std::pair<uint16_t, std::string>> SplitHost(std::string_view host,
                                                          std::string_view domain) {
  const std::string name = policy::CanonicalHost(host.substr(0, host.find(':')));
  const size_t dash = name.find('-');
  const size_t dot = name.find('.');
  if (dot == std::string::npos || dash > dot || name.substr(dot + 1) != domain ||
      !IsMadeOf(name.substr(0, dash), kDigits))
    return std::nullopt;
  return std::pair(sandbox::ParsePort(name.substr(0, dash)).value_or(0),
                   name.substr(dash + 1, dot - dash - 1));
}

std::optional<Address> Hosts::Match(std::string_view host) const {
  const auto parts = SplitHost(host, domain_);
  const auto id = parts ? SandboxId::FromUuid(parts->second) : std::nullopt;
  return id ? std::optional(Address{*id, parts->first}) : std::nullopt;
}

}  // namespace space::api::preview
