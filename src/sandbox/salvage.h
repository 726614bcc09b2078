// Saves the disks that a worker still has when it comes back after being given up for lost.
//
// Their sandboxes have gone on elsewhere, from older checkpoints. So each disk becomes one more
// checkpoint of its sandbox, and each volume that it was writing becomes a new volume. Nothing that
// runs changes: the user chooses what to take.
#pragma once

#include "keys/data_keys.h"
#include "runtime/runtime.h"
#include "sandbox/state/registry.h"
#include "store/lost_disk_table.h"
#include "store/volume_table.h"

namespace space::sandbox {

class Salvage {
 public:
  Salvage(db::Database* database, Registry* registry, runtime::Runtime* runtime,
          keys::DataKeys* keys)
      : table_(database), volumes_(database), registry_(registry), runtime_(runtime), keys_(keys) {}

  // Call once, before the runtime sweeps old VMs. Returns the VMs whose disks must stay.
  Async<std::set<VmId>> Find();
  // Stores those disks, and any volume copy that is orphaned later. It never returns.
  Task<> Run();

 private:
  // False if the caller must try again: the sandbox has not been recovered elsewhere yet, or the
  // disk needs a chunk that is damaged.
  Async<bool> KeepDisk(store::DiskOwner owner);
  void NoteDamage(const store::DiskOwner& owner, const Error& damage);
  Async<> KeepVolumes();
  Async<> KeepVolume(runtime::OrphanedCopy orphan, Volume old);

  store::LostDiskTable table_;
  store::VolumeTable volumes_;
  Registry* registry_;
  runtime::Runtime* runtime_;
  keys::DataKeys* keys_;
  std::vector<store::DiskOwner> disks_;
  std::map<VmId, Deadline> damaged_;  // When to try each such disk again.
};

}  // namespace space::sandbox
