#pragma once

#include "api/e2b/route.h"

namespace space::api::e2b {

// E2B folds a secret's name to lower case. One that was made natively is also found as it is spelt.
Task<std::string> ResolveSecretName(const Call* call, std::string name);
// The same for each that the policy's headers name.
Task<> ResolveSecretNames(const Call* call, policy::Document* document);

}  // namespace space::api::e2b
