#include "policy/policy.h"

#include <algorithm>

#include "policy/paths.h"

namespace space::policy {
namespace {

bool Denies(const Destination& to, const Attempt& attempt) {
  // Denying 0.0.0.0/0 denies IPv6 too.
  const bool place =
      to.is_name() ? to.HasName(attempt.name)
                   : to.range.is_everything() ||
                         (attempt.address && (to.range.Contains(*attempt.address) ||
                                              to.range.Contains(attempt.address->Unwrapped())));
  if (!place || !to.HasPort(attempt.port)) return false;
  if (!to.reads_requests()) return true;
  if (attempt.traffic != Traffic::kRequest) return attempt.traffic != Traffic::kUndecided;
  const auto is_method = [&](const auto& each) { return ToLower(each) == ToLower(attempt.method); };
  return (to.methods.empty() || std::ranges::any_of(to.methods, is_method)) &&
         IsPerhapsUnder(attempt.path, to.path_prefix);
}

bool NameCarries(const Policy& policy, const Destination& to, const Attempt& attempt) {
  if (attempt.traffic == Traffic::kUdp) return false;
  // Web ports refuse other protocols, or a guest could disguise a request for another site as one.
  if (attempt.traffic == Traffic::kOther)
    return !to.ports.empty() && (!IsWebPort(attempt.port) || policy.IsExempt(attempt));
  return !to.ports.empty() || IsWebPort(attempt.port);
}

bool Allows(const Policy& policy, const Destination& to, const Attempt& attempt) {
  // Allowing 0.0.0.0/0 allows every name too.
  const bool place = to.is_name() ? to.HasName(attempt.name)
                                  : (to.range.is_everything() && to.range.base.is_v4()) ||
                                        (attempt.address && to.range.Contains(*attempt.address));
  if (!place) return false;
  if (attempt.traffic == Traffic::kUndecided && attempt.port == 0) return true;
  if (!to.HasPort(attempt.port) || (to.is_name() && !NameCarries(policy, to, attempt)))
    return false;
  if (!to.reads_requests() || attempt.traffic == Traffic::kUndecided) return true;
  return attempt.traffic == Traffic::kRequest &&
         (to.methods.empty() || std::ranges::count(to.methods, attempt.method) > 0) &&
         IsSurelyUnder(attempt.path, to.path_prefix);
}

// For an attempt with both a name and an address, picks which of the two decides.
Verdict Choose(const Policy& policy, const Attempt& asked) {
  if (asked.name.empty() || !asked.address) return policy.Decide(asked);
  Attempt part = asked;
  part.address.reset();
  Verdict for_name = policy.Decide(part);
  if (for_name.rule != kDefaultRule) return for_name;
  part.name.clear();
  part.address = asked.address;
  Verdict for_address = policy.Decide(part);
  const bool decides = for_address.rule != kDefaultRule && (for_address.allow || !for_name.allow);
  return decides ? for_address : for_name;
}

Attempt AsRouted(Attempt asked, const Verdict& verdict) {
  if (verdict.by_name) asked.address.reset();
  return asked;
}

}  // namespace

bool Policy::AllowsAnything() const {
  return default_allow || ask_ms > 0 || std::ranges::any_of(rules, &Rule::allow);
}

bool Policy::DeniesAddresses() const {
  return std::ranges::any_of(rules,
                             [](const Rule& rule) { return !rule.allow && !rule.to.is_name(); });
}

bool Policy::ReadsRequests() const {
  return std::ranges::any_of(rules, [](const Rule& rule) { return rule.to.reads_requests(); });
}

bool Policy::IsExempt(const Attempt& attempt) const {
  return std::ranges::any_of(exemptions, [&](const Destination& to) {
    return to.HasPort(attempt.port) &&
           (to.is_name() ? to.HasName(attempt.name)
                         : attempt.address && to.range.Contains(*attempt.address));
  });
}

Verdict Policy::Decide(const Attempt& attempt) const {
  const bool by_name = !attempt.name.empty();
  for (const Rule& rule : rules) {
    if (rule.allow ? Allows(*this, rule.to, attempt) : Denies(rule.to, attempt))
      return {rule.allow, rule.id, by_name};
  }
  if (attempt.traffic == Traffic::kUdp) return {false, "udp", by_name};
  const bool disguised =
      attempt.traffic == Traffic::kOther && IsWebPort(attempt.port) && !IsExempt(attempt);
  if (attempt.approved && ask_ms > 0 && !(disguised && by_name))
    return {true, std::string(kAskRule), by_name};
  const bool hides_a_name =
      disguised && std::ranges::any_of(rules, [](const Rule& rule) { return rule.to.is_name(); });
  return {default_allow && !hides_a_name, std::string(kDefaultRule), by_name};
}

bool Policy::Terminates(const Attempt& asked) const {
  const bool listed = AnyHas(intercepted, asked.name, asked.port);
  if (interception == Interception::kNever && !listed) return false;
  const Verdict verdict = Choose(*this, asked);
  return !IsExempt(AsRouted(asked, verdict)) &&
         (interception == Interception::kAlways || listed || !verdict.allow);
}

Verdict Policy::Route(const Attempt& asked) const {
  Verdict verdict = Choose(*this, asked);
  if (verdict.allow && asked.traffic == Traffic::kUnreadTls &&
      interception == Interception::kAlways &&
      (!asked.name.empty() || verdict.rule == kDefaultRule) &&
      !IsExempt(AsRouted(asked, verdict))) {
    return {false, "no-sni"};
  }
  return verdict;
}

}  // namespace space::policy
