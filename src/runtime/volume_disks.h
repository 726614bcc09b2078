// Volumes' bytes, which the host copies and never parses. A volume that VMs use has a working copy
// on the host. While the host owns the volume, that copy is newer than the snapshot store's.
//
// Calls about one volume must come one at a time. `stored` is the volume's last stored state.
#pragma once

#include <set>

#include "base/fd.h"
#include "model/volume_records.h"
#include "runtime/snapshots.h"

namespace space::runtime {

using Disk = std::shared_ptr<const Fd>;
// The disk for each slot that holds one. The other slots read as zeros, and refuse writes.
using Drives = std::map<uint32_t, Disk>;

// A working copy with writes that were never stored, of a volume that has moved on without them.
struct OrphanedCopy {
  VolumeId was;
  VolumeId becomes;  // Chosen when the copy is orphaned, so a crash cannot make two volumes of it.
};

class VolumeDisks {
 public:
  virtual ~VolumeDisks() = default;

  // At start-up. Discards all working copies but those of `owned`, and returns which of them exist.
  virtual Async<std::set<VolumeId>> Sweep(std::set<VolumeId> owned) = 0;

  // The working copy, which it makes if there is none.
  virtual Async<Disk> Open(Volume volume, SnapshotRef stored) = 0;
  // A temporary copy, for a VM whose writes are to be thrown away.
  virtual Async<Disk> Copy(Volume volume, SnapshotRef stored) = 0;
  // Encrypts the working copy into the snapshot store. Only the VM `writer` may be writing to it,
  // and that is paused while the file is copied.
  virtual Async<Saved> Store(Volume volume, SnapshotRef stored, VmId writer) = 0;
  virtual Async<> Remove(VolumeId id) = 0;

  // Records on the host whether the working copy has writes that the store lacks. The volume's row
  // cannot say so once the cluster has given the worker up for lost.
  virtual Async<> SetUnstored(VolumeId id, bool unstored) = 0;
  // For a working copy that is out of date. With unstored writes it becomes an orphan.
  virtual Async<> Discard(VolumeId id) = 0;
  virtual Result<std::vector<OrphanedCopy>> ListOrphans() = 0;
  virtual Async<Saved> StoreOrphan(OrphanedCopy orphan, SnapshotRef into, uint32_t size_mib) = 0;
  virtual Result<> RemoveOrphan(const OrphanedCopy& orphan) = 0;
};

}  // namespace space::runtime
