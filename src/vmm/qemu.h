// QEMU's `microvm` machine, on KVM or emulated.
#pragma once

#include <memory>

#include "vmm/vmm.h"

namespace space::vmm {

Async<std::unique_ptr<Vmm>> OpenQemu(Jails* jails, const VmmSettings* settings);
std::shared_ptr<Vm> QemuVmIn(Jails* jails, std::shared_ptr<Jail> jail);

}  // namespace space::vmm
