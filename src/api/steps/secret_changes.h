// Changes of secrets, for every dialect. Each returns only once the gateways have been told.
#pragma once

#include "api/dialect/services.h"
#include "egress/secrets.h"

namespace space::api {

Async<Secret> StoreSecret(const Services* services, OrgId org, std::string name,
                          egress::SecretChange change);
Async<> WithdrawSecret(const Services* services, OrgId org, std::string name);

}  // namespace space::api
