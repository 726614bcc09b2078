// Each command runs in a cgroup of its own. The cgroup tracks all its descendants, limits their
// number, shares the CPU fairly between commands, and records out-of-memory kills.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace space::guest {

class CommandGroup {
 public:
  int directory() const { return directory_.get(); }
  // Gives EPOLLPRI when IsEmpty may have changed.
  int events() const { return events_.get(); }

  bool IsEmpty() const;
  bool RanOutOfMemory() const;
  void KillAll();
  bool killed() const { return killed_; }

 private:
  friend class CommandGroups;

  std::string path_;
  Fd directory_;
  Fd events_;
  Fd memory_events_;
  bool killed_ = false;
};

class CommandGroups {
 public:
  Result<> Init();
  Result<CommandGroup> Acquire();
  // Takes back an empty group.
  void Release(CommandGroup group);
  // Once this has returned, a frozen process runs no more user code.
  Result<> SetFrozen(bool frozen);

 private:
  Fd freezer_;
  bool frozen_ = false;
  uint64_t made_ = 0;
  // Making a cgroup takes longer than starting a small program, so groups are reused unless
  // something in them was killed.
  std::vector<CommandGroup> spare_;
};

}  // namespace space::guest
