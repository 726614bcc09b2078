// Holds all guests while the host's disk is nearly full, and releases them once it has space.
//
// Guests' disks are sparse, so any write may need a new block. A guest whose write fails drops that
// data, though its program was told long ago that it was written.
#pragma once

#include "host/live_vm.h"

namespace space::host {

class DiskGuard {
 public:
  DiskGuard(jail::Jails* jails, const LiveVms* vms)
      : jails_(jails), vms_(vms), tasks_(jails->executor()) {}

  void Start() { tasks_.Spawn(Keep()); }
  // Measures the free space now, and holds or releases the guests accordingly.
  bool IsFull();

 private:
  Task<> Keep();
  void Enforce();

  jail::Jails* jails_;
  const LiveVms* vms_;
  bool full_ = false;
  uint64_t spare_bytes_ = 0;  // Above the margin, at the last look.
  TaskGroup tasks_;
};

}  // namespace space::host
