#include "policy/suggestion.h"

#include <algorithm>

#include "policy/lookups.h"
#include "policy/paths.h"

namespace space::policy {
namespace {

// The longest prefix of `prefix` that `path` is under, and that can be written in a policy.
std::string Shorten(std::string prefix, std::string_view path) {
  while (!prefix.empty() && !(IsPathPrefix(prefix) && IsSurelyUnder(path, prefix))) {
    const size_t slash = prefix.rfind('/');
    prefix.resize(slash == std::string::npos ? 0 : slash);
  }
  return prefix;
}

bool IsPlainMethod(const std::string& method) {
  return !method.empty() && method.size() <= 16 &&
         std::ranges::all_of(method, [](char c) { return c >= 'A' && c <= 'Z'; });
}

}  // namespace

void Suggestion::Add(const Decision& decision) {
  const bool is_address = Address::Parse(decision.host).has_value();
  if (!is_address && !ParseName(decision.host)) return;
  if (decision.protocol == Protocol::kDns) {
    // An address resolves with no rule, but other records do not. Their type is in `method`.
    const bool needs_rule = decision.allow ? !decision.method.empty() : decision.rule != "private";
    if (needs_rule && !IsReverseName(decision.host))
      lookups_.emplace(WithoutService(decision.host));
    return;
  }
  const std::string& rule = decision.rule;
  const bool policy_decided = rule == kDefaultRule || rule == kAskRule || rule.ends_with(']') ||
                              rule == "secret" ||
                              (is_address && (rule == "udp" || rule == "no-sni"));
  // Note the name even if it gets no rule, so that Build does not add one for its lookup.
  std::map<uint16_t, Use>& ports = uses_[decision.host];
  if (!policy_decided || decision.port == 0) return;
  Use& use = ports[decision.port];
  if (!IsPlainMethod(decision.method)) {
    use.unread = true;
    // Only allowed traffic earns an exemption, so a guest cannot get a weaker policy suggested.
    use.needs_exemption |= !is_address && decision.allow && decision.error.empty() &&
                           decision.protocol == Protocol::kTcp &&
                           (decision.port == 80 || decision.port == 443);
  } else {
    use.methods.insert(decision.method);
    use.common_path = Shorten(use.common_path.value_or(decision.path), decision.path);
  }
  // A UDP rule must name the address.
  if (decision.protocol == Protocol::kUdp && Address::Parse(decision.address))
    uses_[decision.address][decision.port].unread = true;
}

Document Suggestion::Build() const {
  Document document;
  std::vector<Destination>& allow = document.egress.allow;
  for (const auto& [host, ports] : uses_) {
    for (const auto& [port, use] : ports) {
      Destination& to = allow.emplace_back(Destination::Parse(host).value_or(Destination()));
      to.ports = {port};
      if (use.needs_exemption && document.exemptions.size() < kMaxDestinations)
        document.exemptions.push_back(to);
      if (use.unread) continue;
      if (use.methods.size() <= kMaxMethods) to.methods = {use.methods.begin(), use.methods.end()};
      to.path_prefix = use.common_path.value_or("");
    }
  }
  // With no network, the guest never got as far as connecting, so only the name is known.
  for (const std::string& name : lookups_) {
    if (!uses_.contains(name)) allow.push_back({.name = name});
  }
  allow.resize(std::min(allow.size(), kMaxDestinations));
  return document;
}

}  // namespace space::policy
