// Where VMM processes are kept track of. It outlives the launcher, and is how the next finds them.
#pragma once

#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "launcher/protocol.h"

namespace space::launcher {

class Groups {
 public:
  virtual ~Groups() = default;

  virtual Result<> Create(const VmId& vm, const Limits& limits) const = 0;
  virtual Result<> SetBackground(const VmId& vm, bool background) const = 0;
  // Adds the calling process, which must have one thread and still see the host's /proc.
  virtual Result<> Join(const VmId& vm) const = 0;
  // False while it holds processes.
  virtual Result<bool> Remove(const VmId& vm) const = 0;
  virtual void RemoveParentIfEmpty() const = 0;

  virtual std::vector<VmId> List() const = 0;
  virtual std::vector<int> Processes(const VmId& vm) const = 0;
  virtual bool RanOutOfMemory(const VmId& vm) const = 0;
  virtual Result<Usage> ReadUsage(const VmId& vm) const = 0;
};

}  // namespace space::launcher
