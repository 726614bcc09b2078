#include "vmm/runtimes.h"

#include "base/files.h"

namespace space::vmm {

launcher::JailSettings JailSettingsFor(const VmmSettings& settings, uid_t uid_base) {
  launcher::JailSettings jail{.vmm = {settings.program}, .uid_base = uid_base};
  const auto add_device = [&jail](const char* path) {
    jail.vmm.extras.push_back({path, path, launcher::Bind::Access::kDevice});
  };
  if (settings.dynamically_linked) jail.vmm.extras = launcher::SharedLibraries();
  if (settings.accelerator == Accelerator::kKvm) add_device("/dev/kvm");
  if (settings.kind == VmmKind::kFirecracker) {
    jail.opens_own_endpoints = true;
    for (const char* path : {"/dev/net/tun", "/dev/null", "/dev/urandom"}) add_device(path);
    return jail;
  }
  jail.fakes_fallocate = true;
  jail.network_mib_per_s = settings.io.network_mib_per_s;
  for (const char* firmware : {"/usr/share/qemu", "/usr/share/seabios"}) {
    if (Exists(firmware)) jail.vmm.extras.push_back({firmware, firmware});
  }
  return jail;
}

Async<std::unique_ptr<Vmm>> OpenVmm(jail::Jails* jails, const VmmSettings* settings) {
  return (settings->kind == VmmKind::kFirecracker ? OpenFirecracker : OpenQemu)(jails, settings);
}

Async<std::shared_ptr<Vm>> AdoptVm(jail::Jails* jails, VmId id, std::string runtime) {
  const std::shared_ptr<jail::Jail> jail = jails->Of(std::move(id));
  CO_TRY(co_await jail->Adopt());
  const bool firecracker = kVmmKinds.Parse(runtime) == VmmKind::kFirecracker;
  std::shared_ptr<Vm> vm = (firecracker ? FirecrackerVmIn : QemuVmIn)(jails, jail);
  co_await vm->AdoptDiskServer();
  co_return vm;
}

}  // namespace space::vmm
