#include "vmm/firecracker.h"

#include "base/files.h"
#include "vmm/firecracker_api.h"
#include "vmm/firecracker_machine.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

constexpr Duration kPatience = 60s;
constexpr Duration kSavePatience = 10min;  // It writes all of the guest's memory.

class FirecrackerVm final : public Vm {
 public:
  // Each vsock connection is a new stream, so none starts in the middle of a request.
  FirecrackerVm(Jails* jails, std::shared_ptr<Jail> jail)
      : jails_(jails),
        jail_(std::move(jail)),
        guest_(
            jails->executor(),
            [this](Deadline deadline) { return DialVsock(jail_.get(), deadline); }, true) {}

  Jail& jail() override { return *jail_; }
  GuestChannel& guest() override { return guest_; }
  Async<> Ping(Duration patience) override { return Call("GET", "/", {}, patience); }

  Async<> Pause() override {
    CO_TRY_ASSIGN(const std::string version, co_await AskRunningVersion());
    stopped_ = FirecrackerPauseHangsVsock(version);
    co_return co_await (stopped_ ? jail_->SetStopped(true) : SetState("Paused"));
  }

  Async<> Resume() override {
    return std::exchange(stopped_, false) ? jail_->SetStopped(false) : SetState("Resumed");
  }

  Async<> Boot(const GuestImage* image, const VmmSettings* settings, std::string version,
               Shape shape, Duration patience) {
    CO_TRY_ASSIGN(devices_, MakeMemoryFile("devices"));
    // On disk, because Firecracker saves every byte of memory, zeros too.
    CO_TRY_ASSIGN(memory_, MakeOwnFile(*jail_, "memory"));
    memory_bytes_ = shape.memory_mib * kMiB;
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  co_await PrepareFiles(image, settings, &memory_, &image->blank_disk, shape));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->kernel, O_RDONLY));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->initramfs, O_RDONLY));
    CO_TRY(co_await jail_->Start(Arguments(*settings), std::move(fds), LimitsFor(shape), false));
    CO_TRY(co_await RequireVersion(std::move(version)));
    for (FirecrackerSetting& setting : FirecrackerMachine(shape, settings->io)) {
      CO_TRY(co_await Call("PUT", std::move(setting.path), std::move(setting.body)));
    }
    CO_TRY(co_await Call("PUT", "/actions", {{"action_type", "InstanceStart"}}));
    co_return co_await guest_.Connect(patience);
  }

  Async<> Restore(const GuestImage* image, const VmmSettings* settings, std::string version,
                  const Snapshot* snapshot, bool background) {
    const Shape shape = snapshot->shape;
    CO_TRY_ASSIGN(devices_, MakeSealedFile("devices", snapshot->devices));
    CO_TRY_ASSIGN(std::vector<Fd> fds, co_await PrepareFiles(image, settings, &snapshot->memory,
                                                             &snapshot->disk, shape));
    devices_.Reset();
    CO_TRY(
        co_await jail_->Start(Arguments(*settings), std::move(fds), LimitsFor(shape), background));
    CO_TRY(co_await RequireVersion(std::move(version)));
    // A clone's console is the user's to write to, so it stays out of the VMM's log.
    CO_TRY(co_await Call("PUT", "/serial", {{"serial_out_path", "/dev/null"}}));
    CO_TRY(co_await Call(
        "PUT", "/snapshot/load",
        {{"snapshot_path", PathOf(FirecrackerFd::kDevices)},
         {"mem_backend",
          {{"backend_type", "File"}, {"backend_path", PathOf(FirecrackerFd::kMemory)}}},
         {"resume_vm", true}}));
    co_return co_await guest_.Connect(kPatience);
  }

  Async<> Save(const SnapshotFiles* files) override {
    if (jails_->FreeBytes() < memory_bytes_ + 512 * kMiB) {
      co_return MakeError(ErrorKind::kNoSpace, "saving the VM needs ", memory_bytes_ / kMiB + 512,
                          " MiB of free disk for a moment");
    }
    CO_TRY(co_await SetState("Paused"));
    CO_TRY(co_await Call("PUT", "/snapshot/create",
                         {{"snapshot_path", PathOf(FirecrackerFd::kDevices)},
                          {"mem_file_path", PathOf(FirecrackerFd::kMemory)}},
                         kSavePatience));
    co_return co_await jails_->threads().Run([&]() -> Result<> {
      TRY(CopySparse(devices_.get(), files->devices.get()));
      TRY(CopySparse(memory_.get(), files->memory.get()));
      return CopyDisk(*jail_, files->disk);
    });
  }

 private:
  static std::vector<std::string> Arguments(const VmmSettings& settings) {
    std::vector<std::string> arguments = {
        "--api-sock", StrCat(launcher::kSocketDirectory, '/', kFirecrackerApiSocket), "--level",
        "Warn"};
    if (!settings.seccomp_filter.empty()) {
      arguments.insert(arguments.end(),
                       {"--seccomp-filter", PathOf(FirecrackerFd::kSeccompFilter)});
    }
    return arguments;
  }

  // The descriptors from kSeccompFilter to kDisk.
  Async<std::vector<Fd>> PrepareFiles(const GuestImage* image, const VmmSettings* settings,
                                      const Fd* memory, const Fd* disk, Shape shape) {
    co_return co_await jails_->threads().Run([&]() -> Result<std::vector<Fd>> {
      std::vector<Fd> fds;
      TRY_ASSIGN(fds.emplace_back(), MakeSealedFile("seccomp", settings->seccomp_filter));
      for (const Fd* file : std::initializer_list<const Fd*>{&devices_, memory, &image->root}) {
        TRY_ASSIGN(fds.emplace_back(), Reopen(*file, O_RDONLY));
      }
      TRY_ASSIGN(fds.emplace_back(), MakeDisk(*jail_, *disk, shape));
      return fds;
    });
  }

  Async<std::string> AskRunningVersion() {
    CO_TRY_ASSIGN(const json::object about,
                  co_await CallFirecracker(jail_.get(), "GET", "/", {}, After(kPatience)));
    co_return StringAt(about, "vmm_version");
  }

  // The program can be replaced on disk after it was checked.
  Async<> RequireVersion(std::string checked) {
    CO_TRY_ASSIGN(const std::string running, co_await AskRunningVersion());
    if (running == checked) co_return Ok();
    co_return MakeError(ErrorKind::kUnsupported, "Firecracker has changed from ", checked, " to ",
                        Quote(running), "; restart the server");
  }

  Async<> Call(std::string method, std::string path, json::object body,
               Duration patience = kPatience) {
    CO_TRY(co_await CallFirecracker(jail_.get(), std::move(method), std::move(path),
                                    std::move(body), After(patience)));
    co_return Ok();
  }
  Async<> SetState(std::string_view state) { return Call("PATCH", "/vm", {{"state", state}}); }

  Jails* jails_;
  std::shared_ptr<Jail> jail_;
  // After Boot, what Firecracker saves into.
  Fd devices_;
  Fd memory_;
  uint64_t memory_bytes_ = 0;
  bool stopped_ = false;  // Paused by stopping the process.
  GuestChannel guest_;
};

class Firecracker final : public Vmm {
 public:
  Firecracker(Jails* jails, const GuestImage* image, const VmmSettings* settings, Runtime runtime)
      : jails_(jails), image_(image), settings_(settings), runtime_(std::move(runtime)) {}

  const Runtime& runtime() const override { return runtime_; }

  std::string Compatibility(Shape shape) const override {
    std::string text = DescribeCommonGround(runtime_, *image_, shape);
    for (const FirecrackerSetting& setting : FirecrackerMachine(shape, settings_->io))
      text += ToJson(setting.body) + '\n';
    return text;
  }

  Async<std::shared_ptr<Vm>> Boot(Shape shape, Duration patience) override {
    CO_TRY_ASSIGN(std::shared_ptr<Jail> jail, jails_->Create());
    const auto vm = std::make_shared<FirecrackerVm>(jails_, std::move(jail));
    co_return co_await Started(
        vm, co_await vm->Boot(image_, settings_, runtime_.version, shape, patience));
  }

  Async<std::shared_ptr<Vm>> Restore(std::shared_ptr<const Snapshot> snapshot,
                                     bool background) override {
    CO_TRY_ASSIGN(std::shared_ptr<Jail> jail, jails_->Create());
    const auto vm = std::make_shared<FirecrackerVm>(jails_, std::move(jail));
    co_return co_await Started(
        vm, co_await vm->Restore(image_, settings_, runtime_.version, snapshot.get(), background));
  }

 private:
  Jails* jails_;
  const GuestImage* image_;
  const VmmSettings* settings_;
  Runtime runtime_;
};

}  // namespace

Async<std::unique_ptr<Vmm>> OpenFirecracker(Jails* jails, const GuestImage* image,
                                            const VmmSettings* settings) {
  CO_TRY_ASSIGN(const std::string version, co_await AskVersion(jails, "Firecracker v"));
  std::string fault = FirecrackerFault(version);
  // Such a build installs a filter that allows everything, so a running one would look filtered.
  if (fault.empty() && settings->dynamically_linked && settings->seccomp_filter.empty()) {
    fault =
        "this Firecracker is a glibc build, with no seccomp filter of its own; use an official "
        "release, or set vm.firecracker_seccomp_filter";
  }
  co_return std::make_unique<Firecracker>(
      jails, image, settings, Runtime{"firecracker", version, Accelerator::kKvm, std::move(fault)});
}

std::shared_ptr<Vm> FirecrackerVmIn(Jails* jails, std::shared_ptr<Jail> jail) {
  return std::make_shared<FirecrackerVm>(jails, std::move(jail));
}

}  // namespace space::vmm
