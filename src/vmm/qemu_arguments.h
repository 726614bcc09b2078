// QEMU's command line. It names no host path and no sandbox: every file is a descriptor at a fixed
// number, and every guest has the same MAC address, so any snapshot runs in any jail.
#pragma once

#include <string>
#include <vector>

#include "launcher/protocol.h"
#include "vmm/vmm.h"

namespace space::vmm {

// The order in which descriptors are passed. A restore has no kernel and no initramfs.
enum QemuFd : uint8_t {
  kControlFd = launcher::kFirstPassedFd,
  kAgentFd,
  kMemoryFd,
  kRootFd,
  kDiskFd,
  kKernelFd,
  kInitramfsFd,
  kFirstSlotFd,
};

// `tsc_khz` is the rate of the host's time-stamp counter, which an emulated guest sees as its own.
std::vector<std::string> QemuBootArguments(Accelerator accelerator, Shape shape, uint64_t tsc_khz,
                                           IoLimits limits = {}, Slots slots = Slots::kWithout);
std::vector<std::string> QemuRestoreArguments(Accelerator accelerator, Shape shape,
                                              IoLimits limits = {}, Slots slots = Slots::kWithout);

}  // namespace space::vmm
