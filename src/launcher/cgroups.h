// One cgroup for each VM, under one parent for each server, on cgroup v2 or v1. They outlive the
// launcher, and are how the next one finds the VMs.
#pragma once

#include <string>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "launcher/protocol.h"

namespace space::launcher {

// Where each controller is mounted. On v2 it is all one place.
struct CgroupMounts {
  bool unified = false;
  std::string cpu;
  std::string cpu_accounting;
  std::string memory;
  std::string pids;

  static Result<CgroupMounts> Find();
};

class Cgroups {
 public:
  static Result<Cgroups> Open(const std::string& parent_name);

  Result<> Create(const VmId& vm, const Limits& limits) const;
  Result<> SetBackground(const VmId& vm, bool background) const;
  // Moves the calling process, which must have one thread.
  Result<> Join(const VmId& vm) const;
  // False while it holds processes.
  Result<bool> Remove(const VmId& vm) const;
  void RemoveParentIfEmpty() const;

  std::vector<VmId> List() const;
  std::vector<int> Processes(const VmId& vm) const;
  bool RanOutOfMemory(const VmId& vm) const;
  Result<Usage> ReadUsage(const VmId& vm) const;

 private:
  CgroupMounts parent_;
  std::vector<std::string> hierarchies_;  // The distinct directories of parent_.
};

}  // namespace space::launcher
