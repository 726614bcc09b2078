// Steps that a single-threaded root process takes to give up the host. None can be undone.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.h"

namespace space::launcher {

struct Bind {
  enum class Access : uint8_t { kRead, kWrite, kDevice };

  std::string source;
  std::string target;
  Access access = Access::kRead;
};

// Moves to a mount namespace that holds only `binds`, and a /proc that shows only the caller's
// own processes.
Result<> EnterRoot(const std::vector<Bind>& binds);

// Takes `id` as uid and gid, with no other group, no capability and no way to gain one.
Result<> DropPrivileges(uid_t id);

}  // namespace space::launcher
