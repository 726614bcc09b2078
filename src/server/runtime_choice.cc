#include "server/runtime_choice.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "config/data_directory.h"
#include "launcher/launcher.h"
#include "term/terminal.h"
#include "vmm/runtimes.h"

namespace space::server {
namespace {

using vmm::Accelerator;
using vmm::VmmKind;
using Trial = std::function<Async<>(jail::Jails*, vmm::Vmm*)>;

Async<> RunTrial(Executor executor, Fd launcher, std::string directory,
                 const vmm::VmmSettings* settings, Trial trial) {
  jail::Jails jails(std::move(executor), std::move(launcher), std::move(directory));
  CO_TRY(co_await jails.Sweep({}));
  CO_TRY_ASSIGN(const std::unique_ptr<vmm::Vmm> opened, co_await vmm::OpenVmm(&jails, settings));
  co_return co_await trial(&jails, opened.get());
}

// Runs `trial` with a launcher of its own, apart from any server's.
Result<> WithVmm(const config::Config& config, const vmm::VmmSettings& settings,
                 const Trial& trial) {
  const config::DataDirectory place(JoinPath(config::CacheDirectory(), "trials"));
  TRY(MakeDirectories(place.path(), 0700));
  TRY_ASSIGN(const Fd directory, Open(place.path(), O_RDONLY | O_DIRECTORY));
  TRY(CheckSystem(flock(directory.get(), LOCK_EX), "waiting for another check of the host"));
  TRY_ASSIGN(const launcher::JailSettings jails, JailsFor(config, settings));
  TRY_ASSIGN(launcher::Forked forked,
             launcher::ForkLauncher(place.Instance(), jails, directory.get()));
  Result<> outcome = RunLoop([&](Executor executor) {
    // By its descriptor, because a socket's path must be short.
    return RunTrial(std::move(executor), std::move(forked.socket), DescriptorPath(directory.get()),
                    &settings, trial);
  });
  std::ignore = WaitForSubprocess(forked.pid);
  return outcome;
}

Async<> NoteRuntime(const vmm::Vmm* opened, vmm::VmmInfo* runtime) {
  *runtime = opened->runtime();
  co_return Ok();
}

Async<> BootGuest(jail::Jails* jails, vmm::Vmm* opened, const runtime::GuestImage* image,
                  Duration timeout) {
  CO_TRY_ASSIGN(const auto vm,
                co_await opened->Boot(image, kSmallestShape,
                                      vmm::CopyOf(&jails->threads(), image->blank_disk), timeout));
  co_await vm->Destroy();
  co_return Ok();
}

// One line, which changes whenever the answer might.
Result<std::string> Circumstances(const config::Config& config, const vmm::VmmSettings& settings) {
  TRY_ASSIGN(const std::string boot, ReadFile("/proc/sys/kernel/random/boot_id"));
  struct stat program{};
  TRY(CheckSystem(stat(settings.program.c_str(), &program), settings.program));
  return ToHex(Sha256(StrCat(SPACE_VERSION, boot, settings.program, program.st_mtime, ' ',
                             program.st_size, ' ', config.boot_test_timeout.count(),
                             settings.seccomp_filter))) +
         '\n';
}

// Empty if a guest boots on KVM under this VMM, and otherwise why not.
Result<std::string> FindKvmFault(const config::Config& config, const RuntimeChoice& choice,
                                 const image::BaseImage& base, bool again) {
  TRY_ASSIGN(const std::string circumstances, Circumstances(config, choice.settings));
  const std::string memo =
      JoinPath(config::CacheDirectory(), StrCat(vmm::kVmmKinds(choice.settings.kind), "-on-kvm"));
  if (const std::string known = ReadFile(memo).value_or("");
      !again && known.starts_with(circumstances)) {
    // A failure may have come from a busy host, so it is believed only for a day.
    std::error_code ignored;
    const auto age =
        std::chrono::file_clock::now() - std::filesystem::last_write_time(memo, ignored);
    if (known == circumstances || age < 24h) return known.substr(circumstances.size());
  }
  if (!base.IsBuilt())
    return MakeError(ErrorKind::kConflict,
                     "testing KVM needs the base image: run `space setup base`");

  term::Notify(StrCat("checking whether a guest boots with ", choice.Describe(), " (up to ",
                      FormatDuration(config.boot_test_timeout), ", once)"));
  TRY_ASSIGN(const runtime::GuestImage image, OpenGuestImage(base));
  bool tried = false;
  const Result<> booted =
      WithVmm(config, choice.settings, [&](jail::Jails* jails, vmm::Vmm* opened) {
        tried = true;
        return BootGuest(jails, opened, &image, config.boot_test_timeout);
      });
  const std::string fault = booted ? ""
                                   : StrCat("no guest booted with ", choice.Describe(), ": ",
                                            booted.error().message.substr(0, 300));
  // On a full disk the server must still start, and the next one tests again.
  if (tried) LogIfFailed(ReplaceFile(memo, circumstances + fault, 0644), "remembering that");
  return fault;
}

Result<RuntimeChoice> Named(const config::Config& config, VmmKind kind, Accelerator accelerator,
                            std::string reason) {
  if (accelerator == Accelerator::kKvm) {
    if (const Result<Fd> device = Open("/dev/kvm", O_RDWR); !device)
      return device.error().In("the config asks for KVM");
  }
  TRY_ASSIGN(vmm::VmmSettings settings, FindVmm(config, kind, accelerator));
  return RuntimeChoice{std::move(settings), std::move(reason)};
}

}  // namespace

std::string FirecrackerName(std::string_view release) {
  return StrCat("firecracker-", release, "-x86_64");
}

std::optional<std::string> InstalledFirecracker() {
  for (const std::string_view release : {kFirecrackerRelease, std::string_view("v1.16.1")}) {
    std::string path = JoinPath(config::CacheDirectory(), FirecrackerName(release));
    if (Exists(path)) return path;
  }
  return std::nullopt;
}

Result<std::string> GuestProgram() {
  TRY_ASSIGN(const std::string self, OwnExecutable());
  return JoinPath(ParentPath(self), "space-guest");
}

Result<runtime::GuestImage> OpenGuestImage(const image::BuiltinImage& built) {
  TRY_ASSIGN(const std::string program, GuestProgram());
  return built.Open(program);
}

Result<vmm::VmmSettings> FindVmm(const config::Config& config, VmmKind kind,
                                 Accelerator accelerator) {
  const bool qemu = kind == VmmKind::kQemu;
  std::string name = qemu ? config.qemu : config.firecracker;
  if (name.empty()) name = InstalledFirecracker().value_or("firecracker");
  const Result<std::string> program = FindProgram(name);
  if (!program) {
    return MakeError(ErrorKind::kUnsupported, program.error().message,
                     qemu ? " (install qemu-system-x86, or set vm.qemu)"
                          : " (`space setup firecracker` installs it)");
  }
  vmm::VmmSettings settings{kind, accelerator, *program, config.io};
  settings.allows_unsafe_balloon = config.allow_unsafe_balloon;
  TRY_ASSIGN(settings.dynamically_linked, IsDynamicallyLinked(*program));
  if (!qemu && !config.firecracker_seccomp_filter.empty()) {
    TRY_ASSIGN(settings.seccomp_filter, ReadFile(config.firecracker_seccomp_filter));
  }
  return settings;
}

Result<launcher::JailSettings> JailsFor(const config::Config& config,
                                        const vmm::VmmSettings& settings) {
  TRY_ASSIGN(const std::string self, OwnExecutable());
  launcher::JailSettings jails = vmm::JailSettingsFor(settings, config.uid_base);
  launcher::AddNetworkPrograms(JoinPath(ParentPath(self), "space-net"), &jails);
  jails.disk_server.path = JoinPath(ParentPath(self), "space-disk");
  const std::string preload = JoinPath(ParentPath(self), "space-preload.so");
  if (settings.kind == VmmKind::kQemu) jails.vmm.preload = preload;
  for (const std::string& program : {jails.gateway.path, jails.disk_server.path, preload}) {
    if (!Exists(program))
      return MakeError(ErrorKind::kNotFound, program, " is missing; keep it beside space");
  }
  jails.secret_places = keys::AddPlaces(egress::PlacesOf(config.egress.sources), config.keys);
  return jails;
}

Result<vmm::VmmInfo> TryJail(const config::Config& config, const vmm::VmmSettings& settings) {
  vmm::VmmInfo runtime;
  TRY(WithVmm(config, settings,
              [&](jail::Jails*, const vmm::Vmm* opened) { return NoteRuntime(opened, &runtime); }));
  return runtime;
}

std::string RuntimeChoice::Describe() const {
  return StrCat(settings.kind == VmmKind::kQemu ? "QEMU" : "Firecracker",
                settings.accelerator == Accelerator::kKvm ? " on KVM" : ", emulated");
}

Result<RuntimeChoice> ChooseRuntime(const config::Config& config, const image::BaseImage& base,
                                    bool again) {
  if (config.runtime == VmmKind::kFirecracker)
    return Named(config, VmmKind::kFirecracker, Accelerator::kKvm, "vm.runtime says so");
  if (config.accelerator == Accelerator::kEmulated || (config.accelerator && config.runtime)) {
    return Named(config, VmmKind::kQemu, config.accelerator.value_or(Accelerator::kEmulated),
                 "the config says so");
  }

  std::vector<std::string> faults;
  if (const Result<Fd> device = Open("/dev/kvm", O_RDWR); !device) {
    faults.push_back(device.error().message);
  } else {
    for (const VmmKind kind : {VmmKind::kFirecracker, VmmKind::kQemu}) {
      if (config.runtime.value_or(kind) != kind) continue;
      Result<RuntimeChoice> choice = Named(config, kind, Accelerator::kKvm, "");
      if (!choice) {
        faults.push_back(choice.error().message);
        continue;
      }
      TRY_ASSIGN(const std::string fault, FindKvmFault(config, *choice, base, again));
      faults.push_back(fault.empty() ? "a guest booted with " + choice->Describe() : fault);
      choice->reason = Join(faults, "; ");
      if (fault.empty()) return choice;
    }
  }
  if (config.accelerator)
    return MakeError(ErrorKind::kUnsupported, "the config asks for KVM, but ", Join(faults, "; "));
  return Named(config, VmmKind::kQemu, Accelerator::kEmulated, Join(faults, "; "));
}

}  // namespace space::server
