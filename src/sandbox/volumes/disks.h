// Volumes' bytes, which the host only ever copies. A volume that VMs use has a working copy, a
// sparse file. While that exists it is the volume, whatever the snapshot store has.
//
// Calls about one volume must come one at a time.
#pragma once

#include "host/vm_host.h"
#include "keys/data_keys.h"
#include "model/volume_records.h"

namespace space::sandbox {

class VolumeDisks {
 public:
  using Disk = std::shared_ptr<const Fd>;

  VolumeDisks(host::VmHost* worker, keys::DataKeys* keys, std::string directory)
      : worker_(worker), keys_(keys), directory_(std::move(directory)) {}

  // Once, first. Discards all but the working copies of `known`, and returns those that have one.
  Async<std::set<VolumeId>> Sweep(std::set<VolumeId> known);

  // The working copy, made if there is none.
  Async<Disk> Open(Volume volume);
  // A copy with no name, for a VM whose writes are to be thrown away.
  Async<Disk> Copy(Volume volume);
  // Encrypts the working copy into the store. No VM may be writing to it but `writer`, which is
  // held still while it is copied.
  Async<host::Saved> Store(Volume volume, VmId writer = {});
  Async<> Remove(VolumeId id);

  // In a cluster: whether the working copy may have writes that the store lacks. It outlasts a
  // power cut, and the worker's being written off, after which no row says so any more.
  Async<> SetUnstored(VolumeId id, bool unstored);
  // The working copy is no longer the volume. If it is unstored, it goes to SetAsideFrom.
  Async<> Discard(VolumeId id);
  // Each file there is named OLD.NEW: the id of the volume that it was, and of the one it is to be.
  static std::string SetAsideFrom(const std::string& directory) { return directory + "-recovered"; }

 private:
  std::string PathOf(const VolumeId& id) const { return StrCat(directory_, '/', id.str()); }
  std::string MarksDirectory() const { return directory_ + "-unstored"; }
  Result<> DiscardFile(const std::string& name) const;
  Async<host::SnapshotRef> RefOf(Volume volume);
  Async<Disk> MakeCopy(Volume volume, host::SnapshotRef stored);
  Async<> CopyInto(Volume volume, Disk* copy);

  host::VmHost* worker_;
  keys::DataKeys* keys_;
  std::string directory_;
  ThreadPool threads_{2};
};

}  // namespace space::sandbox
