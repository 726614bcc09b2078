#include "vmm/qemu.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "io/socket.h"
#include "vmm/host_cpu.h"
#include "vmm/qemu_arguments.h"
#include "vmm/qmp.h"

namespace space::vmm {
namespace {

constexpr std::string_view kControlSocket = "control.sock";
constexpr std::string_view kAgentSocket = "agent.sock";
constexpr std::string_view kDisk = "disk";
constexpr size_t kMaxDeviceStateBytes = 16 * kMiB;
constexpr Duration kPatience = 60s;

// A copy of a descriptor shares its offset and flags, so one VMM could disturb the others.
Result<Fd> Reopen(const Fd& file, int flags) {
  return Open(StrCat("/proc/self/fd/", file.get()), flags);
}

Async<std::shared_ptr<Stream>> DialSocket(std::string path) {
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(path));
  co_return std::make_shared<SocketStream>(co_await asio::this_coro::executor, std::move(socket));
}

class QemuVm final : public Vm {
 public:
  QemuVm(Jails* jails, std::shared_ptr<Jail> jail, bool adopted)
      : jails_(jails),
        jail_(std::move(jail)),
        guest_(jails->executor(), [this] { return DialAgent(); }, !adopted) {}

  Jail& jail() override { return *jail_; }
  GuestChannel& guest() override { return guest_; }
  Async<> Pause() override { return Command("stop"); }
  Async<> Resume() override { return Command("cont"); }

  Async<> Boot(const GuestImage* image, Accelerator accelerator, Shape shape, Duration patience) {
    const uint64_t tsc_khz = co_await jails_->threads().Run(MeasureTscKhz);
    CO_TRY_ASSIGN(memory_, MakeMemoryFile("boot"));
    CO_TRY(CheckSystem(ftruncate(memory_.get(), static_cast<off_t>(shape.memory_mib * kMiB)),
                       "sizing memory"));
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  co_await PrepareFiles(image, &memory_, &image->blank_disk, shape));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->kernel, O_RDONLY));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->initramfs, O_RDONLY));
    CO_TRY(co_await jail_->Start(QemuBootArguments(accelerator, shape, tsc_khz), std::move(fds),
                                 LimitsFor(shape), false));
    co_return co_await guest_.Connect(patience);
  }

  Async<> Restore(const GuestImage* image, Accelerator accelerator, const Snapshot* snapshot,
                  bool background) {
    const Shape shape = snapshot->shape;
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  co_await PrepareFiles(image, &snapshot->memory, &snapshot->disk, shape));
    // The guest was saved with its host connected. Connecting before QEMU starts keeps it so.
    CO_TRY_ASSIGN(first_agent_stream_, co_await DialAgent());
    CO_TRY(co_await jail_->Start(QemuRestoreArguments(accelerator, shape), std::move(fds),
                                 LimitsFor(shape), background));
    CO_TRY_ASSIGN(const std::unique_ptr<Stream> devices,
                  co_await StartMigration("migrate-incoming"));
    CO_TRY(co_await devices->Write(snapshot->devices, kPatience));
    CO_TRY(co_await control_->AwaitMigration());
    CO_TRY(co_await Resume());
    co_return co_await guest_.Connect(kPatience);
  }

  Async<> Save(const SnapshotFiles* files) override {
    CO_TRY_ASSIGN(const std::unique_ptr<Stream> stream, co_await StartMigration("migrate"));
    CO_TRY_ASSIGN(const std::string devices,
                  co_await ReadToEnd(stream.get(), kMaxDeviceStateBytes, After(kPatience)));
    CO_TRY(co_await control_->AwaitMigration());
    co_return co_await jails_->threads().Run([&]() -> Result<> {
      TRY(WriteAll(files->devices.get(), devices));
      TRY(CopySparse(memory_.get(), files->memory.get()));
      TRY_ASSIGN(const Fd disk, Open(jail_->Path(kDisk), O_RDONLY));
      return CopySparse(disk.get(), files->disk.get());
    });
  }

 private:
  // The descriptors from kControlFd to kDiskFd.
  Async<std::vector<Fd>> PrepareFiles(const GuestImage* image, const Fd* memory, const Fd* disk,
                                      Shape shape) {
    co_return co_await jails_->threads().Run([&]() -> Result<std::vector<Fd>> {
      std::vector<Fd> fds;
      TRY_ASSIGN(fds.emplace_back(), ListenUnix(jail_->Path(kControlSocket)));
      TRY_ASSIGN(fds.emplace_back(), ListenUnix(jail_->Path(kAgentSocket)));
      TRY_ASSIGN(fds.emplace_back(), Reopen(*memory, O_RDONLY));
      TRY_ASSIGN(fds.emplace_back(), Reopen(image->root, O_RDONLY));
      TRY_ASSIGN(Fd own_disk, Open(jail_->Path(kDisk), O_RDWR | O_CREAT | O_EXCL));
      TRY(CopySparse(disk->get(), own_disk.get()));
      TRY(CheckSystem(ftruncate(own_disk.get(), static_cast<off_t>(shape.disk_mib * kMiB)),
                      "sizing the disk"));
      fds.push_back(std::move(own_disk));
      return fds;
    });
  }

  Async<std::shared_ptr<Stream>> DialAgent() {
    if (first_agent_stream_) co_return std::exchange(first_agent_stream_, nullptr);
    co_return co_await DialSocket(jail_->Path(kAgentSocket));
  }

  Async<> Command(std::string name, json::object arguments = {}, int fd = -1) {
    Result<> outcome = Ok();
    if (!control_) {
      CO_TRY_ASSIGN(Fd socket, ConnectUnix(jail_->Path(kControlSocket)));
      control_ = std::make_unique<Qmp>(jails_->executor(), std::move(socket));
      outcome = co_await control_->Negotiate();
    }
    if (outcome) outcome = co_await control_->Execute(std::move(name), std::move(arguments), fd);
    // A late reply must not be taken for the next command's.
    if (!outcome) control_.reset();
    co_return outcome;
  }

  // Device state travels over a socket, so that QEMU never holds a snapshot's file. Memory is left
  // out of it: that is the file which the VM maps.
  Async<std::unique_ptr<Stream>> StartMigration(std::string command) {
    json::array capabilities;
    for (const char* name : {"x-ignore-shared", "events"}) {
      capabilities.push_back({{"capability", name}, {"state", true}});
    }
    CO_TRY(
        co_await Command("migrate-set-capabilities", {{"capabilities", std::move(capabilities)}}));
    CO_TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_STREAM));
    CO_TRY(co_await Command("getfd", {{"fdname", "devices"}}, ends.second.get()));
    CO_TRY(co_await Command(std::move(command), {{"uri", "fd:devices"}}));
    co_return std::make_unique<SocketStream>(jails_->executor(), std::move(ends.first));
  }

  Jails* jails_;
  std::shared_ptr<Jail> jail_;
  Fd memory_;  // Only after Boot.
  std::unique_ptr<Qmp> control_;
  std::shared_ptr<Stream> first_agent_stream_;
  GuestChannel guest_;
};

class Qemu final : public Vmm {
 public:
  Qemu(Jails* jails, const GuestImage* image, Runtime runtime)
      : jails_(jails), image_(image), runtime_(std::move(runtime)) {}

  const Runtime& runtime() const override { return runtime_; }

  std::string Compatibility(Shape shape) const override {
    return Join({runtime_.name, runtime_.version, DescribeHostCpu(), image_->digest,
                 image_->initramfs_digest, StrCat(shape.disk_mib),
                 Join(QemuBootArguments(runtime_.accelerator, shape, 0), " ")},
                "\n");
  }

  Async<std::shared_ptr<Vm>> Boot(Shape shape, Duration patience) override {
    CO_TRY_ASSIGN(std::shared_ptr<Jail> jail, jails_->Create());
    const auto vm = std::make_shared<QemuVm>(jails_, std::move(jail), false);
    co_return co_await Started(vm,
                               co_await vm->Boot(image_, runtime_.accelerator, shape, patience));
  }

  Async<std::shared_ptr<Vm>> Restore(std::shared_ptr<const Snapshot> snapshot,
                                     bool background) override {
    CO_TRY_ASSIGN(std::shared_ptr<Jail> jail, jails_->Create());
    const auto vm = std::make_shared<QemuVm>(jails_, std::move(jail), false);
    co_return co_await Started(
        vm, co_await vm->Restore(image_, runtime_.accelerator, snapshot.get(), background));
  }

  Async<std::shared_ptr<Vm>> Adopt(VmId id) override {
    const auto vm =
        std::make_shared<QemuVm>(jails_, std::make_shared<Jail>(jails_, std::move(id)), true);
    co_return co_await Started(vm, co_await vm->jail().Adopt());
  }

 private:
  static Async<std::shared_ptr<Vm>> Started(std::shared_ptr<Vm> vm, Result<> outcome) {
    if (!outcome) co_return co_await vm->Abandon(outcome.error());
    co_return vm;
  }

  Jails* jails_;
  const GuestImage* image_;
  Runtime runtime_;
};

}  // namespace

launcher::JailSettings QemuJailSettings(const std::string& program, Accelerator accelerator,
                                        uid_t uid_base) {
  launcher::JailSettings settings{.program = program, .uid_base = uid_base};
  for (const char* firmware : {"/usr/share/qemu", "/usr/share/seabios"}) {
    if (Exists(firmware)) settings.extras.push_back({firmware, firmware});
  }
  if (accelerator == Accelerator::kKvm) {
    settings.extras.push_back({"/dev/kvm", "/dev/kvm", launcher::Bind::Access::kDevice});
  }
  return settings;
}

Async<std::string> CheckQemu(Jails* jails) {
  CO_TRY_ASSIGN(const std::shared_ptr<Jail> jail, jails->Create());
  const Result<> started =
      co_await jail->Start({"--version"}, {}, LimitsFor(kSmallestShape), false);
  co_await jail->WaitForExit(After(kPatience));
  const std::string output = jail->TakeLog();
  co_await jail->Destroy();
  CO_TRY(Result<>(started));

  constexpr std::string_view kPrefix = "QEMU emulator version ";
  const std::string_view line = Split(output, '\n').front();
  if (!line.starts_with(kPrefix)) {
    co_return MakeError(ErrorKind::kUnsupported, "QEMU does not run in its jail; it said ",
                        Quote(output));
  }
  const std::string version = Printable(line.substr(kPrefix.size()));
  const std::vector<std::string_view> numbers = Split(version, '.');
  if (numbers.size() < 2 || std::pair(ParseInt<int>(numbers[0]).value_or(0),
                                      ParseInt<int>(numbers[1]).value_or(0)) < std::pair(7, 2)) {
    co_return MakeError(ErrorKind::kUnsupported, "QEMU ", version,
                        " is too old; 7.2 or newer is needed");
  }
  co_return version;
}

std::unique_ptr<Vmm> MakeQemu(Jails* jails, const GuestImage* image, std::string version,
                              Accelerator accelerator) {
  return std::make_unique<Qemu>(jails, image, Runtime{"qemu", std::move(version), accelerator});
}

}  // namespace space::vmm
