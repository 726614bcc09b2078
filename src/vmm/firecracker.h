// Firecracker, on KVM.
#pragma once

#include <memory>

#include "vmm/vmm.h"

namespace space::vmm {

Async<std::unique_ptr<Vmm>> OpenFirecracker(jail::Jails* jails, const VmmSettings* settings);
std::shared_ptr<Vm> FirecrackerVmIn(jail::Jails* jails, std::shared_ptr<jail::Jail> jail);

}  // namespace space::vmm
