// Mounts the volumes that the host has put in the VM's spare drives.
#pragma once

#include <map>
#include <mutex>

#include "guest/workers.h"
#include "wire/volume_messages.h"

namespace space::guest {

// Gives each volume slot a name in /dev. It must run at boot, while a slot can still be recognised
// by its size. Returns the names in /sys/block of the other drives.
Result<std::vector<std::string>> NameVolumeSlots();

class VolumeService {
 public:
  explicit VolumeService(Workers* workers) : workers_(workers) {}

  void Serve(wire::MountVolumes request, Respond<wire::Done> respond);
  void Serve(wire::FlushVolume request, Respond<wire::Done> respond);
  void Serve(wire::SetFileRights request, Respond<wire::Done> respond);

 private:
  Result<wire::Done> MountOnly(const std::vector<wire::SlotMount>& wanted);

  Workers* workers_;
  std::mutex mutex_;                         // Locked on worker threads.
  std::map<uint32_t, std::string> mounted_;  // Each slot's path.
};

}  // namespace space::guest
