// Chooses between the VMMs, and says what each needs in its jail.
#pragma once

#include <memory>

#include "launcher/jail.h"
#include "vmm/vmm.h"

namespace space::vmm {

// What the VMM needs in its jail. It sees /dev/kvm only if it is to use it.
launcher::JailSettings JailSettingsFor(const VmmSettings& settings, uid_t uid_base);

// Runs the VMM in a jail to learn its version.
Async<std::unique_ptr<Vmm>> OpenVmm(jail::Jails* jails, const VmmSettings* settings);

// Takes over a VM from an earlier server, whose runtime may have been another than today's. It does
// not touch the guest.
Async<std::shared_ptr<Vm>> AdoptVm(jail::Jails* jails, VmId id, std::string runtime);

// The implementations, in firecracker.cc and qemu.cc.
Async<std::unique_ptr<Vmm>> OpenFirecracker(jail::Jails* jails, const VmmSettings* settings);
Async<std::unique_ptr<Vmm>> OpenQemu(jail::Jails* jails, const VmmSettings* settings);
std::shared_ptr<Vm> FirecrackerVmIn(jail::Jails* jails, std::shared_ptr<jail::Jail> jail);
std::shared_ptr<Vm> QemuVmIn(jail::Jails* jails, std::shared_ptr<jail::Jail> jail);

}  // namespace space::vmm
