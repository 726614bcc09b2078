// The disks that sandboxes have left behind on lost workers, for when such a worker comes back.
#pragma once

#include "model/records.h"
#include "store/table_base.h"

namespace space::store {

struct DiskOwner {
  VmId vm;
  OrgId org;
  SandboxId sandbox;
};

struct LostDisk {
  Timestamp lost_at;
  // The VM's last snapshot, if any. It stays a root, as the disk may lack some of its pages.
  std::string manifest;
};

class LostDiskTable : public TableBase {
 public:
  using TableBase::TableBase;

  // For the transaction in which the sandbox gives that VM up.
  static db::Statement Insert(const VmId& vm, const SandboxId& sandbox, Timestamp time);
  // Those of `vms` that are lost, or that belong to a sandbox which is not `worker`'s.
  Async<std::vector<DiskOwner>> OwnersOf(std::set<VmId> vms, std::string worker);
  Async<std::optional<LostDisk>> Find(VmId vm);
  // Forgets the disk, and stores the checkpoint that now holds its files.
  Async<> Replace(VmId vm, Checkpoint checkpoint);
};

}  // namespace space::store
