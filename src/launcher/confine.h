// Steps that a single-threaded process takes to confine itself, as root or in a user
// namespace of its own. None can be undone.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.h"

namespace space::launcher {

struct Bind {
  enum class Access : uint8_t {
    kRead,
    kWrite,
    kDevice,
    kScratch,  // No source: an empty directory with room for a few sockets.
  };

  std::string source;
  std::string target;
  Access access = Access::kRead;
};

struct Ids {
  uid_t uid = 0;
  gid_t gid = 0;
};
// In a new user namespace, maps the ids `inside` to the ids that the process had `outside`.
Result<> MapIds(Ids inside, Ids outside);

// Moves to a mount namespace that holds only `binds`, and a /proc that shows only the caller's
// own processes, unless a bind supplies /proc.
Result<> EnterRoot(const std::vector<Bind>& binds);

// No program that the caller runs can gain a capability. The caller keeps those that it has.
Result<> DropBoundingSet();

// Takes `id` as uid and gid, with no other group, no capability and no way to gain one. In a user
// namespace there is no other id, and `id` must be the caller's own.
Result<> DropPrivileges(uid_t id);

}  // namespace space::launcher
