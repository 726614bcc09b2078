// Looking names up, without blocking.
#pragma once

#include "io/task.h"
#include "policy/address.h"

namespace space::dialer {

// Asks /etc/hosts, and then `resolvers` or else those of /etc/resolv.conf. No search domain is
// added and nothing is cached. On success, it returns at least one address.
Async<std::vector<policy::Address>> Resolve(std::string name,
                                            std::vector<policy::Endpoint> resolvers);

}  // namespace space::dialer
