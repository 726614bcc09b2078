// Holds all guests while the host's disk is nearly full, and lets them carry on once it has room.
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
  // It looks now, and holds or releases the guests if that is due.
  bool IsFull();

  // The free bytes below which guests are held: what they can write before they have all stopped.
  static uint64_t Margin(size_t vms);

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
