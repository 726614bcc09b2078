// The launcher is the only process that keeps root. It has one thread, reads nothing that a guest
// wrote, and exits when the server does. The processes that it started live on.
//
// It never waits for a start or a network's set-up. A child does each, and many run at once.
#pragma once

#include <string>

#include "base/fd.h"
#include "launcher/jail.h"

namespace space::launcher {

// Says where the jails of one data directory are tracked.
struct Instance {
  std::string cgroup;
  std::string pid_directory;  // Used instead of cgroups, without root.
};

struct Forked {
  int pid = 0;
  Fd socket;
};

// The caller must have one thread. The launcher keeps `lock` open, so that no successor starts
// before it is done.
Result<Forked> ForkLauncher(const Instance& instance, const JailSettings& settings, int lock);

// Kills every jailed process, and waits for each to go. No launcher of `instance` may be running.
Result<> EndJails(const Instance& instance);

}  // namespace space::launcher
