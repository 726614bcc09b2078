// QEMU's `microvm` machine, on KVM or emulated.
#pragma once

#include <memory>
#include <string>

#include "launcher/jail.h"
#include "vmm/vmm.h"

namespace space::vmm {

// What QEMU needs in its jail. It sees /dev/kvm only if it is to use it.
launcher::JailSettings QemuJailSettings(const std::string& program, Accelerator accelerator,
                                        uid_t uid_base);

// Runs QEMU in a jail to ask for its version, and refuses one that is too old.
Async<std::string> CheckQemu(Jails* jails);

std::unique_ptr<Vmm> MakeQemu(Jails* jails, const GuestImage* image, std::string version,
                              Accelerator accelerator);

}  // namespace space::vmm
