// The launcher is the only process that keeps root. It has one thread, reads nothing that a guest
// or an API client wrote, and exits when the server does. The VMMs that it started live on.
#pragma once

#include <string>

#include "base/fd.h"
#include "launcher/jail.h"

namespace space::launcher {

struct Forked {
  int pid = 0;
  Fd socket;
};

// The caller must have one thread. `instance` names the cgroup under which the VMs of one data
// directory live. The launcher keeps `lock` open, so that no successor starts before it is done.
Result<Forked> ForkLauncher(const std::string& instance, const JailSettings& settings, int lock);

}  // namespace space::launcher
