// Starting a VMM in its jail.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/cgroups.h"
#include "launcher/confine.h"

namespace space::launcher {

struct JailSettings {
  std::string program;       // The VMM on the host.
  std::vector<Bind> extras;  // What it needs besides the system's libraries.
  // A VMM's uid is this plus its pid on the host, so no two share one, even across servers.
  uid_t uid_base = 0;
};

// Returns the pid once the VMM has been executed. The VM's cgroup exists already.
Result<int> StartJailed(const JailSettings& settings, const std::string& seccomp_filter,
                        const Cgroups& cgroups, const VmId& vm, const Start& request,
                        const std::vector<Fd>& fds);

}  // namespace space::launcher
