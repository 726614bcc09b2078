// Firecracker, on KVM.
#pragma once

#include <memory>

#include "vmm/vmm.h"

namespace space::vmm {

Async<std::unique_ptr<Vmm>> OpenFirecracker(Jails* jails, const VmmSettings* settings);
std::shared_ptr<Vm> FirecrackerVmIn(Jails* jails, std::shared_ptr<Jail> jail);

}  // namespace space::vmm
