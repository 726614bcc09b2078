// The machine that Firecracker boots. Like QEMU's, it names no host path and no sandbox, so any
// snapshot runs in any jail.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "vmm/vmm.h"

namespace space::vmm {

// The order in which descriptors are passed. A restore has no kernel and no initramfs.
enum class FirecrackerFd : uint8_t {
  kSeccompFilter = launcher::kFirstPassedFd,
  kDevices,
  kMemory,
  kRoot,
  kDisk,
  // What it saves into.
  kSavedDevices,
  kSavedMemory,
  kKernel,
  kInitramfs,
  kFirstSlot,
};
std::string PathOf(FirecrackerFd fd);

struct FirecrackerSetting {
  std::string path;
  json::object body;
};
// What to PUT before the start.
std::vector<FirecrackerSetting> FirecrackerMachine(Shape shape, IoLimits limits,
                                                   Slots slots = Slots::kWithout,
                                                   DeviceSet devices = DeviceSet::kWithBalloon);

// From "1.16.1" or "1.17.0-dev". Why this version cannot be used, or empty.
std::string FirecrackerFault(std::string_view version);
// 1.16.1 delivers nothing more to the guest's vsock after a pause with no snapshot.
bool FirecrackerPauseHangsVsock(std::string_view version);
// CVE-2026-122192: through 1.16.1, root in a guest that was restored from a memory file can use the
// balloon to read and change the VMM's own memory. Every sandbox is such a guest.
bool FirecrackerBalloonIsUnsafe(std::string_view version);
// Takes a machine's name. A name that says only "1.16" may mean 1.16.1.
bool MayHaveUnsafeBalloon(std::string_view machine);

// How to use this version.
VmmInfo FirecrackerRuntime(const std::string& version, const VmmSettings& settings);

}  // namespace space::vmm
