#include "cli/host.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/files.h"
#include "base/subprocess.h"
#include "cli/console.h"
#include "cli/data_directory.h"
#include "launcher/launcher.h"
#include "vmm/qemu.h"

namespace space::cli {
namespace {

using vmm::Accelerator;

// A guest boots in about a second on KVM. One that needs this long is better off emulated.
constexpr Duration kKvmBootPatience = 10s;

Async<> SweepAndRun(Executor executor, Fd launcher, std::string directory,
                    std::function<Async<>(vmm::Jails*)> trial) {
  vmm::Jails jails(std::move(executor), std::move(launcher), std::move(directory));
  CO_TRY(co_await jails.Sweep({}));
  co_return co_await trial(&jails);
}

// Runs `trial` with a launcher of its own, apart from any server's.
Result<> WithJails(const Config& config, Accelerator accelerator,
                   const std::function<Async<>(vmm::Jails*)>& trial) {
  const DataDirectory place(JoinPath(CacheDirectory(), "trials"));
  TRY(MakeDirectories(place.path(), 0700));
  TRY_ASSIGN(const Fd directory, Open(place.path(), O_RDONLY | O_DIRECTORY));
  TRY(CheckSystem(flock(directory.get(), LOCK_EX), "waiting for another check of the host"));
  TRY_ASSIGN(const launcher::JailSettings settings, JailSettingsFor(config, accelerator));
  TRY_ASSIGN(launcher::Forked forked,
             launcher::ForkLauncher(place.InstanceName(), settings, directory.get()));
  Result<> outcome = RunLoop([&](Executor executor) {
    // By its descriptor, because a socket's path must be short.
    return SweepAndRun(std::move(executor), std::move(forked.socket),
                       StrCat("/proc/self/fd/", directory.get()), trial);
  });
  std::ignore = WaitForSubprocess(forked.pid);
  return outcome;
}

Async<> AskVersion(vmm::Jails* jails, std::string* version) {
  CO_TRY_ASSIGN(*version, co_await vmm::CheckQemu(jails));
  co_return Ok();
}

Async<> BootOnKvm(vmm::Jails* jails, const vmm::GuestImage* image) {
  const auto qemu = vmm::MakeQemu(jails, image, "", Accelerator::kKvm);
  CO_TRY_ASSIGN(const auto vm, co_await qemu->Boot(kSmallestShape, kKvmBootPatience));
  co_await vm->Destroy();
  co_return Ok();
}

// Empty if a guest boots on KVM, and otherwise why not.
Result<std::string> FindKvmFault(const Config& config, const image::BaseImage& base, bool again) {
  if (const Result<Fd> device = Open("/dev/kvm", O_RDWR); !device) return device.error().message;
  TRY_ASSIGN(const std::string version, TryJail(config));
  TRY_ASSIGN(const std::string boot, ReadFile("/proc/sys/kernel/random/boot_id"));
  const std::string circumstances = StrCat(SPACE_VERSION, ' ', version, ' ', boot);
  const std::string memo = JoinPath(CacheDirectory(), "kvm-verdict");
  if (const std::string known = ReadFile(memo).value_or("");
      !again && known.starts_with(circumstances)) {
    return known.substr(circumstances.size());
  }
  if (!base.IsBuilt()) {
    return MakeError(ErrorKind::kConflict,
                     "testing KVM needs the base image: run `space setup base`");
  }

  Notify(StrCat("checking whether a guest boots on KVM (up to ", FormatDuration(kKvmBootPatience),
                ", once)"));
  TRY_ASSIGN(const vmm::GuestImage image, OpenGuestImage(base));
  const Result<> booted = WithJails(config, Accelerator::kKvm,
                                    [&](vmm::Jails* jails) { return BootOnKvm(jails, &image); });
  const std::string fault = booted ? ""
                                   : StrCat("/dev/kvm opens, but a guest did not boot on it: ",
                                            booted.error().message.substr(0, 200));
  TRY(ReplaceFile(memo, circumstances + fault, 0644));
  return fault;
}

}  // namespace

Result<> RequireRoot() {
  if (geteuid() == 0) return Ok();
  return MakeError(ErrorKind::kForbidden,
                   "making a jail for each VM needs root; run this with sudo");
}

Result<launcher::JailSettings> JailSettingsFor(const Config& config, Accelerator accelerator) {
  const Result<std::string> qemu = FindProgram(config.qemu);
  if (!qemu) {
    return MakeError(ErrorKind::kUnsupported, qemu.error().message,
                     "; install qemu-system-x86, or set vm.qemu");
  }
  return vmm::QemuJailSettings(*qemu, accelerator, config.uid_base);
}

Result<vmm::GuestImage> OpenGuestImage(const image::BaseImage& base) {
  TRY_ASSIGN(const std::string self, OwnExecutable());
  return base.Open(JoinPath(ParentPath(self), "space-guest"));
}

Result<std::string> TryJail(const Config& config) {
  std::string version;
  TRY(WithJails(config, Accelerator::kEmulated,
                [&](vmm::Jails* jails) { return AskVersion(jails, &version); }));
  return version;
}

Result<AcceleratorChoice> ChooseAccelerator(const Config& config, const image::BaseImage& base,
                                            bool again) {
  if (config.accelerator == Accelerator::kKvm) {
    if (const Result<Fd> device = Open("/dev/kvm", O_RDWR); !device) {
      return device.error().In("vm.accelerator is \"kvm\"");
    }
  }
  if (config.accelerator) return AcceleratorChoice{*config.accelerator, "vm.accelerator says so"};
  TRY_ASSIGN(std::string fault, FindKvmFault(config, base, again));
  if (fault.empty()) return AcceleratorChoice{Accelerator::kKvm, "a guest booted on KVM"};
  return AcceleratorChoice{Accelerator::kEmulated, std::move(fault)};
}

}  // namespace space::cli
