// What a worker that comes back from being lost does with the disks that it still has.
//
// Their sandboxes have gone on elsewhere, from older checkpoints. So each disk becomes one more
// checkpoint of its sandbox, and each volume that it was writing becomes a new volume. Nothing that
// runs changes: the user chooses what to take.
#pragma once

#include "keys/data_keys.h"
#include "sandbox/state/registry.h"
#include "sandbox/volumes/disks.h"
#include "store/lost_disk_table.h"
#include "store/volume_table.h"

namespace space::sandbox {

class Salvage {
 public:
  Salvage(db::Database* database, Registry* registry, host::VmHost* worker, keys::DataKeys* keys,
          const std::string& volume_directory)
      : table_(database),
        volumes_(database),
        registry_(registry),
        worker_(worker),
        keys_(keys),
        set_aside_(VolumeDisks::SetAsideFrom(volume_directory)) {}

  // Once, before anything is swept. Returns the VMs whose disks must stay.
  Async<std::set<VmId>> Find();
  // Until all of them are stored, or are of no more use.
  Task<> Run();

 private:
  // False if it is too early to tell.
  Async<bool> KeepDisk(store::DiskOwner owner);
  Async<> KeepVolumes();
  Async<> KeepVolume(std::string path, Volume old);

  store::LostDiskTable table_;
  store::VolumeTable volumes_;
  Registry* registry_;
  host::VmHost* worker_;
  keys::DataKeys* keys_;
  std::string set_aside_;
  std::vector<store::DiskOwner> disks_;
};

}  // namespace space::sandbox
