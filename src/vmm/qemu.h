// QEMU's `microvm` machine, on KVM or emulated.
#pragma once

#include <memory>

#include "vmm/vmm.h"

namespace space::vmm {

Async<std::unique_ptr<Vmm>> OpenQemu(jail::Jails* jails, const VmmSettings* settings);
std::shared_ptr<Vm> QemuVmIn(jail::Jails* jails, std::shared_ptr<jail::Jail> jail);

}  // namespace space::vmm
