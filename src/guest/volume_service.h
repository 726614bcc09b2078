// Mounts the volumes that the host has put in the VM's spare drives.
#pragma once

#include <map>
#include <mutex>

#include "guest/workers.h"
#include "wire/volume_messages.h"

namespace space::guest {

// At boot, while the slots still have their telling sizes. Gives each a name in /dev, and returns
// the names in /sys/block of the drives that are not slots.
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
  std::mutex mutex_;                         // Workers take it.
  std::map<uint32_t, std::string> mounted_;  // Each slot's path.
};

}  // namespace space::guest
