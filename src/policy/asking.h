// What a person may be asked to allow, under a policy whose default action is "ask".
#pragma once

#include "policy/policy.h"

namespace space::policy {

// True only if no rule covers the attempt, its destination is not plainly private, and a rule for
// that destination would let it through.
bool MayAsk(const Policy& policy, Attempt attempt);

// The name, or else the address, that a question about the attempt is about.
std::string HostOf(const Attempt& attempt);
// The rule that "allow for this sandbox" adds. MayAsk must hold.
Destination RuleFor(const Attempt& attempt);

}  // namespace space::policy
