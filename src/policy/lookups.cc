#include "policy/lookups.h"

#include <algorithm>

namespace space::policy {

std::string_view NameOf(RecordType type) {
  switch (type) {
    case RecordType::kMx: return "MX";
    case RecordType::kTxt: return "TXT";
    case RecordType::kSrv: return "SRV";
  }
  return "";
}

std::string_view WithoutService(std::string_view name) {
  constexpr size_t kLongestService = 15;
  const size_t dot = name.find('.');
  if (!name.starts_with('_') || dot > 1 + kLongestService ||
      !IsMadeOf(name.substr(1, dot - 1), "abcdefghijklmnopqrstuvwxyz0123456789-")) {
    return name;
  }
  for (const std::string_view protocol : {"._tcp.", "._udp.", "._tls."}) {
    if (!name.substr(dot).starts_with(protocol)) continue;
    const std::string_view owner = name.substr(dot + protocol.size());
    if (ParseName(owner)) return owner;
  }
  return name;
}

bool IsInternalName(std::string_view name) {
  constexpr std::array kSuffixes = {".arpa",        ".consul",    ".corp", ".home",
                                    ".internal",    ".intranet",  ".lan",  ".local",
                                    ".localdomain", ".localhost", ".svc"};
  return std::ranges::any_of(kSuffixes, [name](const char* each) { return name.ends_with(each); });
}

bool IsReverseName(std::string_view name) {
  return name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa");
}

Verdict DecideLookup(const Policy& policy, const std::string& name, RecordType type) {
  const std::string subject(SubjectOf(name, type));
  if (subject != name) {
    Verdict whole = policy.Decide({.name = name});
    if (!whole.allow && whole.rule != kDefaultRule) return whole;
  }
  Verdict verdict = policy.Decide({.name = subject});
  // An open network must not let a guest read the records of the host's own network.
  const auto names_it = [&](const Rule& rule) { return rule.allow && rule.to.HasName(subject); };
  if (verdict.allow && IsInternalName(subject) && std::ranges::none_of(policy.rules, names_it))
    return {false, "private"};
  return verdict;
}

}  // namespace space::policy
