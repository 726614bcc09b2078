#include "vmm/qemu.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "io/socket.h"
#include "vmm/host_cpu.h"
#include "vmm/qemu_arguments.h"
#include "vmm/qmp.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

constexpr std::string_view kControlSocket = "control.sock";
constexpr std::string_view kAgentSocket = "agent.sock";

constexpr size_t kMaxDeviceStateBytes = 16 * kMiB;
constexpr Duration kPatience = 60s;

Async<std::shared_ptr<Stream>> DialSocket(std::string path) {
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(path));
  co_return std::make_shared<SocketStream>(co_await asio::this_coro::executor, std::move(socket));
}

class QemuVm final : public Vm {
 public:
  QemuVm(Jails* jails, std::shared_ptr<Jail> jail, bool adopted)
      : jails_(jails),
        jail_(std::move(jail)),
        guest_(jails->executor(), [this](Deadline) { return DialAgent(); }, !adopted) {}

  Jail& jail() override { return *jail_; }
  GuestChannel& guest() override { return guest_; }
  Async<> Pause() override { return Command("stop"); }
  Async<> Resume() override { return Command("cont"); }

  Async<> Ping(Duration patience) override { return Command("query-status", {}, -1, patience); }

  Async<> Boot(const GuestImage* image, const VmmSettings* settings, Shape shape,
               Duration patience) {
    const uint64_t tsc_khz = co_await jails_->threads().Run(MeasureTscKhz);
    CO_TRY_ASSIGN(memory_, MakeMemoryFile("boot"));
    CO_TRY(CheckSystem(ftruncate(memory_.get(), static_cast<off_t>(shape.memory_mib * kMiB)),
                       "sizing memory"));
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  co_await PrepareFiles(image, &memory_, &image->blank_disk, shape));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->kernel, O_RDONLY));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->initramfs, O_RDONLY));
    CO_TRY(co_await jail_->Start(
        QemuBootArguments(settings->accelerator, shape, tsc_khz, settings->io), std::move(fds),
        LimitsFor(shape), false));
    co_return co_await guest_.Connect(patience);
  }

  Async<> Restore(const GuestImage* image, const VmmSettings* settings, const Snapshot* snapshot,
                  bool background) {
    const Shape shape = snapshot->shape;
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  co_await PrepareFiles(image, &snapshot->memory, &snapshot->disk, shape));
    // The guest was saved with its host connected. Connecting before QEMU starts keeps it so.
    CO_TRY_ASSIGN(first_agent_stream_, co_await DialAgent());
    CO_TRY(co_await jail_->Start(QemuRestoreArguments(settings->accelerator, shape, settings->io),
                                 std::move(fds), LimitsFor(shape), background));
    CO_TRY_ASSIGN(const std::unique_ptr<Stream> devices,
                  co_await StartMigration("migrate-incoming"));
    CO_TRY(co_await devices->Write(snapshot->devices, kPatience));
    devices->ShutdownWrite();  // QEMU would wait for the rest of a state that was cut short.
    CO_TRY(co_await control_->AwaitMigration());
    CO_TRY(co_await Resume());
    co_return co_await guest_.Connect(kPatience);
  }

  Async<> Save(const SnapshotFiles* files) override {
    CO_TRY(co_await Pause());
    CO_TRY_ASSIGN(const std::unique_ptr<Stream> stream, co_await StartMigration("migrate"));
    CO_TRY_ASSIGN(const std::string devices,
                  co_await ReadToEnd(stream.get(), kMaxDeviceStateBytes, After(kPatience)));
    CO_TRY(co_await control_->AwaitMigration());
    co_return co_await jails_->threads().Run([&]() -> Result<> {
      TRY(WriteAll(files->devices.get(), devices));
      TRY(CopySparse(memory_.get(), files->memory.get()));
      return CopyDisk(*jail_, files->disk);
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
      TRY_ASSIGN(fds.emplace_back(), MakeDisk(*jail_, *disk, shape));
      return fds;
    });
  }

  Async<std::shared_ptr<Stream>> DialAgent() {
    if (first_agent_stream_) co_return std::exchange(first_agent_stream_, nullptr);
    co_return co_await DialSocket(jail_->Path(kAgentSocket));
  }

  Async<> Command(std::string name, json::object arguments = {}, int fd = -1,
                  Duration patience = kPatience) {
    Result<> outcome = Ok();
    if (!control_) {
      CO_TRY_ASSIGN(Fd socket, ConnectUnix(jail_->Path(kControlSocket)));
      control_ = std::make_unique<Qmp>(jails_->executor(), std::move(socket));
      outcome = co_await control_->Negotiate(patience);
    }
    if (outcome)
      outcome = co_await control_->Execute(std::move(name), std::move(arguments), fd, patience);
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
  Qemu(Jails* jails, const GuestImage* image, const VmmSettings* settings, Runtime runtime)
      : jails_(jails), image_(image), settings_(settings), runtime_(std::move(runtime)) {}

  const Runtime& runtime() const override { return runtime_; }

  std::string Compatibility(Shape shape) const override {
    return DescribeCommonGround(runtime_, *image_, shape) +
           Join(QemuBootArguments(runtime_.accelerator, shape, 0, settings_->io), " ");
  }

  Async<std::shared_ptr<Vm>> Boot(Shape shape, Duration patience) override {
    CO_TRY_ASSIGN(std::shared_ptr<Jail> jail, jails_->Create());
    const auto vm = std::make_shared<QemuVm>(jails_, std::move(jail), false);
    co_return co_await Started(vm, co_await vm->Boot(image_, settings_, shape, patience));
  }

  Async<std::shared_ptr<Vm>> Restore(std::shared_ptr<const Snapshot> snapshot,
                                     bool background) override {
    CO_TRY_ASSIGN(std::shared_ptr<Jail> jail, jails_->Create());
    const auto vm = std::make_shared<QemuVm>(jails_, std::move(jail), false);
    co_return co_await Started(vm,
                               co_await vm->Restore(image_, settings_, snapshot.get(), background));
  }

 private:
  Jails* jails_;
  const GuestImage* image_;
  const VmmSettings* settings_;
  Runtime runtime_;
};

}  // namespace

Async<std::unique_ptr<Vmm>> OpenQemu(Jails* jails, const GuestImage* image,
                                     const VmmSettings* settings) {
  CO_TRY_ASSIGN(const std::string version, co_await AskVersion(jails, "QEMU emulator version "));
  const bool too_old = ParseVersion(version) < Version{7, 2, 0};
  const std::string fault =
      too_old ? StrCat("QEMU ", version, " is not supported: 7.2 or newer is needed") : "";
  co_return std::make_unique<Qemu>(jails, image, settings,
                                   Runtime{"qemu", version, settings->accelerator, fault});
}

std::shared_ptr<Vm> QemuVmIn(Jails* jails, std::shared_ptr<Jail> jail) {
  return std::make_shared<QemuVm>(jails, std::move(jail), true);
}

}  // namespace space::vmm
