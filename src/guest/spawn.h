#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "guest/users.h"
#include "wire/messages.h"

namespace space::guest {

// The agent's ends are non-blocking. With a terminal, `in` and `out` are its master, and there is
// no `err`.
struct Child {
  int pid = 0;
  std::string cwd;
  Fd in;
  Fd out;
  Fd err;
};

// Starts the command as the leader of a new session inside `cgroup`. As in a shell, a program that
// is missing or cannot run is no error here: the child says so and exits with 127 or 126.
// As in a container, any user can start in the image's `workdir`, even without access to its
// parents.
Result<Child> SpawnChild(const wire::Spawn& request, const User& user,
                         const std::vector<std::string>& sandbox_env, const std::string& workdir,
                         int cgroup);

Result<> SetTerminalSize(int master, wire::TerminalSize size);

}  // namespace space::guest
