// Tracks jailed processes, in one group for each jail. The groups outlive the launcher, so that the
// next launcher can find the processes.
#pragma once

#include <vector>

#include "base/fd.h"
#include "launcher/jail_id.h"
#include "launcher/protocol.h"

namespace space::launcher {

class Groups {
 public:
  virtual ~Groups() = default;

  virtual Result<> Create(const JailId& id, const Limits& limits) const = 0;
  virtual Result<> SetBackground(const JailId& id, bool background) const = 0;
  // For CLONE_INTO_CGROUP, which takes the place of Join. Empty where that cannot be used.
  virtual Fd OpenForClone(const JailId& /*id*/) const { return {}; }
  // Adds the calling process, which must have one thread and still see the host's /proc.
  virtual Result<> Join(const JailId& id) const = 0;
  // Returns false, and removes nothing, while the group still holds processes.
  virtual Result<bool> Remove(const JailId& id) const = 0;
  virtual void RemoveParentIfEmpty() const = 0;

  virtual std::vector<JailId> List() const = 0;
  // The jailed processes in the group, without any thread that the kernel has put there.
  virtual std::vector<int> Processes(const JailId& id) const = 0;
  // Whether Remove would succeed. A process may hold its group for a while after it has been
  // killed.
  virtual bool IsEmpty(const JailId& id) const { return Processes(id).empty(); }
  virtual bool RanOutOfMemory(const JailId& id) const = 0;
  virtual Result<Usage> ReadUsage(const JailId& id) const = 0;
};

}  // namespace space::launcher
