// One cgroup for each jail, under one parent for each server, on cgroup v2 or v1. The server is
// outside that parent, so all the jails together compete with it for CPU as a single group.
#pragma once

#include <string>
#include <vector>

#include "launcher/groups.h"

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

class Cgroups final : public Groups {
 public:
  static Result<Cgroups> Open(const std::string& parent_name);

  Result<> Create(const JailId& id, const Limits& limits) const override;
  Result<> SetBackground(const JailId& id, bool background) const override;
  Fd OpenForClone(const JailId& id) const override;
  Result<> Join(const JailId& id) const override;
  Result<bool> Remove(const JailId& id) const override;
  void RemoveParentIfEmpty() const override;

  std::vector<JailId> List() const override;
  std::vector<int> Processes(const JailId& id) const override;
  bool IsEmpty(const JailId& id) const override;
  bool RanOutOfMemory(const JailId& id) const override;
  Result<Usage> ReadUsage(const JailId& id) const override;

 private:
  std::string ReadMembers(const JailId& id) const;

  CgroupMounts parent_;
  std::vector<std::string> hierarchies_;  // The distinct directories of parent_.
};

}  // namespace space::launcher
