// Looking names up, without blocking.
#pragma once

#include "io/task.h"
#include "policy/lookups.h"

namespace space::dialer {

// Asks /etc/hosts, and then `resolvers` or else those of /etc/resolv.conf. No search domain is
// added and nothing is cached. On success, it returns at least one address.
Async<std::vector<policy::Address>> Resolve(std::string name,
                                            std::vector<policy::Endpoint> resolvers);
// The same, but a name that surely has no address is no error.
Async<std::vector<policy::Address>> ResolveIfAny(std::string name,
                                                 std::vector<policy::Endpoint> resolvers);

// The resolver's whole reply, of at most 16 KiB. Empty if there is no such record.
Async<std::string> QueryRecords(std::string name, policy::RecordType type,
                                std::vector<policy::Endpoint> resolvers);

}  // namespace space::dialer
