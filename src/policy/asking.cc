#include "policy/asking.h"

#include "policy/lookups.h"
#include "policy/reserved.h"

namespace space::policy {

bool MayAsk(const Policy& policy, Attempt attempt) {
  if (policy.ask_ms == 0) return false;
  if (attempt.name.empty() ? !attempt.address || ReachOf(*attempt.address, {}) != Reach::kPublic
                           : IsInternalName(attempt.name)) {
    return false;
  }
  attempt.approved = false;
  if (const Verdict verdict = policy.Route(attempt); verdict.allow || verdict.rule != kDefaultRule)
    return false;
  attempt.approved = true;
  return policy.Route(attempt).allow;
}

std::string HostOf(const Attempt& attempt) {
  return attempt.name.empty() ? attempt.address.value_or(Address()).ToString() : attempt.name;
}

Destination RuleFor(const Attempt& attempt) {
  if (attempt.name.empty()) {
    return {.kind = Destination::Kind::kRange,
            .range = {attempt.address.value_or(Address())},
            .ports = {attempt.port}};
  }
  if (IsWebPort(attempt.port) && attempt.traffic != Traffic::kOther) return {.name = attempt.name};
  return {.name = attempt.name, .ports = {attempt.port}};
}

}  // namespace space::policy
