// Starting a process in its jail.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/child.h"
#include "launcher/confine.h"
#include "launcher/groups.h"
#include "launcher/secret_files.h"

namespace space::launcher {

struct Program {
  std::string path;          // On the host.
  std::vector<Bind> extras;  // What else it needs to see.
  std::string preload;       // A library on the host for it to load first, if any.
};

// The binds that a dynamically linked program needs in its `extras`.
std::vector<Bind> SharedLibraries();

struct JailSettings {
  Program vmm;
  // It opens its tap by name and makes its own sockets, rather than take them as descriptors.
  bool opens_own_endpoints = false;
  bool fakes_fallocate = false;  // See CompileVmmFilter.
  Program gateway;
  Program dialer;
  Program disk_server;
  // A process's uid is this plus its pid on the host, so no two share one, even across servers.
  uid_t uid_base = 0;
  std::vector<SecretPlace> secret_places;
  uint64_t network_mib_per_s = 0;  // Zero for a VMM that limits its own rate.
};

// Fills in the gateway and the dialer, which are both `program`.
void AddNetworkPrograms(const std::string& program, JailSettings* settings);

// Forks the process, which then makes its jail. Its group exists already. Without root, the jail is
// a user namespace, and the process keeps the caller's uid.
Result<Child> StartJailed(const JailSettings& settings, const std::string& seccomp_filter,
                          const Groups& groups, const JailId& id, const Start& request,
                          const std::vector<Fd>& fds);
// Succeeds once the program has been executed. Otherwise the child is reaped.
Result<> AwaitJailed(const JailId& id, const Child& child);

}  // namespace space::launcher
