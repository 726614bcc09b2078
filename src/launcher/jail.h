// Starting a VMM in its jail.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/confine.h"
#include "launcher/groups.h"

namespace space::launcher {

struct JailSettings {
  std::string program;       // The VMM on the host.
  std::vector<Bind> extras;  // What else it needs to see.
  // A VMM's uid is this plus its pid on the host, so no two share one, even across servers.
  uid_t uid_base = 0;
  // It opens its tap by name and makes its own sockets, rather than take them as descriptors.
  bool opens_own_endpoints = false;
};

// Returns the pid once the VMM has been executed. The VM's group exists already. Without root,
// the jail is a user namespace, and the VMM keeps the caller's uid.
Result<int> StartJailed(const JailSettings& settings, const std::string& seccomp_filter,
                        const Groups& groups, const VmId& vm, const Start& request,
                        const std::vector<Fd>& fds);

}  // namespace space::launcher
