// QEMU's `microvm` machine, on KVM or emulated.
#include "base/files.h"
#include "base/log.h"
#include "io/socket.h"
#include "vmm/host_cpu.h"
#include "vmm/memory_changes.h"
#include "vmm/qemu_arguments.h"
#include "vmm/qemu_monitor.h"
#include "vmm/runtimes.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

constexpr std::string_view kControlSocket = "control.sock";
constexpr std::string_view kAgentSocket = "agent.sock";
constexpr std::string_view kBitmapSocket = "bitmap.sock";

constexpr Duration kTimeout = 60s;

class QemuVm final : public Vm {
 public:
  // `untouched`: no request is cut short on the guest channel.
  QemuVm(jail::Jails* jails, std::shared_ptr<jail::Jail> jail, bool adopted, bool untouched)
      : Vm(jails, std::move(jail)),
        monitor_(jails->executor(), jail_->Path(kControlSocket)),
        may_be_copying_(adopted),
        may_be_watching_(adopted),
        paused_(adopted),
        guest_(jails->executor(), [this](Deadline) { return DialAgent(); }, untouched) {}

  channel::GuestChannel& guest() override { return guest_; }
  Async<Fd> BorrowMemory() override { return jail_->BorrowMemoryFile(kMemoryFd); }

  Async<> Pause() override {
    paused_ = true;
    return monitor_.Command("stop");
  }

  Async<> SetHeld(bool held) override {
    held_ = held;
    if (paused_) co_return Ok();
    co_return co_await monitor_.Command(held ? "stop" : "cont");
  }

  // QEMU stops by itself when a write finds the host's disk full, and tries that write again when
  // it is continued. The disk may have had space again before anyone saw it full.
  Async<> Ping(Duration timeout) override {
    CO_TRY_ASSIGN(const std::string status, co_await monitor_.Status(timeout));
    if (status != "io-error" || paused_ || held_) co_return Ok();
    co_return co_await monitor_.Command("cont");
  }

  Async<> Resume() override {
    paused_ = false;
    if (!held_) CO_TRY(co_await monitor_.Command("cont"));
    if (std::exchange(may_be_copying_, false)) co_await monitor_.DropDiskCopy();
    co_return Ok();
  }

  Async<> Boot(const Vmm* vmm, const runtime::GuestImage* image, Shape shape, Fill fill_disk,
               Duration timeout, Slots slots) override {
    const uint64_t tsc_khz = co_await jails_->threads().Run(MeasureTscKhz);
    CO_TRY_ASSIGN(shared_memory_, MakeMemoryFile("boot"));
    CO_TRY(Resize(shared_memory_, shape.memory_mib * kMiB, "memory"));
    CO_TRY_ASSIGN(Fd disk, co_await MakeDisk(jail_.get(), std::move(fill_disk), shape));
    CO_TRY_ASSIGN(std::vector<Fd> fds, PrepareFiles(*image, shared_memory_, std::move(disk)));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->kernel, O_RDONLY));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->initramfs, O_RDONLY));
    launcher::Limits limits = LimitsFor(shape);
    CO_TRY(AddSlots(*jail_, slots, {}, kFirstSlotFd, &fds, &limits));
    CO_TRY(co_await jail_->Start(
        QemuBootArguments(vmm->settings().accelerator, shape, tsc_khz, vmm->settings().io, slots),
        std::move(fds), limits, false, jail::Jail::Stdout::kToConsole));
    co_return co_await guest_.Connect(timeout);
  }

  Async<> Restore(const Vmm* vmm, const Snapshot* snapshot, Restoring how) override {
    const Shape shape = snapshot->shape;
    CO_TRY_ASSIGN(Fd disk, co_await RestoreDisk(vmm, snapshot, &how));
    CO_TRY_ASSIGN(const Fd unfilled, how.await_contents ? Duplicate(disk.get()) : Fd());
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  PrepareFiles(*snapshot->image, *snapshot->memory, std::move(disk)));
    launcher::Limits limits = LimitsFor(shape);
    CO_TRY(AddSlots(*jail_, snapshot->slots, how.drives, kFirstSlotFd, &fds, &limits));
    // The guest was saved with its host connected. Connecting before QEMU starts keeps it so.
    CO_TRY_ASSIGN(first_agent_stream_, co_await DialAgent());
    CO_TRY(co_await jail_->Start(QemuRestoreArguments(vmm->settings().accelerator, shape,
                                                      vmm->settings().io, snapshot->slots),
                                 std::move(fds), limits, how.background,
                                 jail::Jail::Stdout::kToConsole));
    if (how.launched && !snapshot->patch_memory) how.launched(jail_->vm());
    // Once this is answered, QEMU has mapped the memory, and the devices have not yet read it.
    CO_TRY(co_await monitor_.ExpectDevices());
    if (snapshot->patch_memory) {
      CO_TRY_ASSIGN(const MappedMemory memory, co_await MappedMemory::Find(jail_.get(), shape));
      if (how.launched) how.launched(jail_->vm());
      if (how.await_contents) {
        CO_TRY(co_await how.await_contents());
        CO_TRY(co_await snapshot->fill_disk({unfilled.get()}));
      }
      CO_TRY(co_await memory_changes_.Patch(&memory, snapshot));
    }
    CO_TRY(co_await how.AfterLoading(co_await monitor_.LoadDevices(snapshot->devices)));
    if (snapshot->stored) co_await disk_changes().StartAsSaved();
    CO_TRY(co_await Resume());
    co_return co_await guest_.Connect(kTimeout);
  }

  Task<bool> MapsTemplate(Shape shape) override {
    const Result<MappedMemory> memory = co_await MappedMemory::Find(jail_.get(), shape);
    co_return memory && memory->is_template && !memory_changes_.are_known();
  }

  Async<> PrepareCapture(Shape shape, Capturing how) override {
    capturing_ = {.memory_bytes = shape.memory_mib * kMiB};
    CO_TRY_ASSIGN(capturing_.devices, co_await monitor_.AddDevicesFile());
    if (shared_memory_) co_return Ok();
    co_return co_await memory_changes_.Prepare(shape, how, [this] { return FinishReads(); });
  }

  // QEMU's own migration would read all of a private mapping, and so fill every hole in its file.
  Async<Capture> PauseAndCapture() override {
    CO_TRY(co_await Pause());
    CO_TRY(co_await monitor_.SaveDevices());
    co_return co_await jails_->threads().Run([&]() -> Result<Capture> {
      Capture capture;
      TRY_ASSIGN(capture.devices, ReadDevices(capturing_.devices));
      if (shared_memory_) {
        TRY_ASSIGN(Fd memory, Duplicate(shared_memory_.get()));
        TRY_ASSIGN(capture.memory, DataPages(std::move(memory), capturing_.memory_bytes));
        return capture;
      }
      TRY(memory_changes_.Take(&capture));
      return capture;
    });
  }

  Async<> WatchDisk() override {
    if (std::exchange(may_be_watching_, true)) co_await monitor_.StopWatchingDisk();
    const Result<> started = co_await monitor_.WatchDisk();
    watching_ = started.has_value();
    co_return started;
  }

  Async<Ranges> TakeDiskWrites(uint64_t disk_bytes) override {
    if (!watching_) co_return MakeError(ErrorKind::kConflict, "the disk is not being watched");
    Result<Ranges> writes =
        co_await monitor_.TakeDiskWrites(jail_->Path(kBitmapSocket), disk_bytes);
    LogIfFailed(writes, "finding what has changed on the disk of ", jail_->vm().str());
    watching_ = writes.has_value();
    co_return writes;
  }

  Async<bool> BeginDiskCopy(const Fd* to, bool only_writes) override {
    CO_TRY(co_await monitor_.BeginDiskCopy(to, only_writes));
    co_return true;
  }

  Async<> FinishDiskCopy(Deadline deadline) override {
    const Result<> copied = co_await monitor_.AwaitDiskCopy(deadline);
    co_await monitor_.DropDiskCopy();
    co_return copied;
  }

  Task<> FinishCapture() override {
    capturing_ = {};
    // Freeing gigabytes takes a while.
    co_await jails_->threads().Run([this] { return memory_changes_.Finish(), true; });
    co_await monitor_.RemoveDevicesFile();
  }

  Async<> ForgetChanges() override {
    memory_changes_.MarkSaved();
    co_return Ok();
  }

 private:
  struct Progress {
    uint64_t memory_bytes = 0;
    Fd devices;
  };

  // Only a disk server's reads pin the guest's pages. Stopping makes QEMU wait for all its I/O.
  Async<> FinishReads() {
    if (!disk_server() || paused_) co_return Ok();
    CO_TRY(co_await Pause());
    co_return co_await Resume();
  }

  // The descriptors from kControlFd to kDiskFd.
  Result<std::vector<Fd>> PrepareFiles(const runtime::GuestImage& image, const Fd& memory,
                                       Fd disk) {
    std::vector<Fd> fds;
    TRY_ASSIGN(fds.emplace_back(), ListenUnix(jail_->Path(kControlSocket)));
    TRY_ASSIGN(fds.emplace_back(), ListenUnix(jail_->Path(kAgentSocket)));
    TRY_ASSIGN(fds.emplace_back(), Reopen(memory, O_RDONLY));
    TRY_ASSIGN(fds.emplace_back(), Reopen(image.root, O_RDONLY));
    fds.push_back(std::move(disk));
    return fds;
  }

  Async<std::shared_ptr<Stream>> DialAgent() {
    if (first_agent_stream_) co_return std::exchange(first_agent_stream_, nullptr);
    CO_TRY_ASSIGN(Fd socket, ConnectUnix(jail_->Path(kAgentSocket)));
    co_return std::make_shared<SocketStream>(jails_->executor(), std::move(socket));
  }

  QemuMonitor monitor_;
  bool may_be_copying_;  // A server that died may have left a disk copy running.
  bool may_be_watching_;
  bool watching_ = false;  // Since this server last asked, and with no failure.
  bool paused_;
  bool held_ = false;
  Fd shared_memory_;  // Only after Boot.
  Progress capturing_;
  MemoryChanges memory_changes_{jail_.get()};
  std::shared_ptr<Stream> first_agent_stream_;
  channel::GuestChannel guest_;
};

class Qemu final : public Vmm {
 public:
  using Vmm::Vmm;

  bool can_patch_memory() const override { return true; }
  bool notes_disk_writes() const override { return true; }

  std::string DescribeSettings(Shape shape, Slots slots) const override {
    return Join(QemuBootArguments(runtime().accelerator, shape, 0, settings().io, slots), " ");
  }

  std::shared_ptr<Vm> NewVm(jail::Jails* jails, std::shared_ptr<jail::Jail> jail,
                            bool quiet) const override {
    return std::make_shared<QemuVm>(jails, std::move(jail), false, quiet);
  }
};

}  // namespace

Async<std::unique_ptr<Vmm>> OpenQemu(jail::Jails* jails, const VmmSettings* settings) {
  CO_TRY_ASSIGN(const std::string version, co_await AskVersion(jails, "QEMU emulator version "));
  const bool too_old = ParseVersion(version) < Version{7, 2, 0};
  const std::string fault =
      too_old ? StrCat("QEMU ", version, " is not supported: 7.2 or newer is needed") : "";
  co_return std::make_unique<Qemu>(
      jails, settings,
      VmmInfo{"qemu", version, settings->accelerator, fault, settings->allows_unsafe_balloon});
}

std::shared_ptr<Vm> QemuVmIn(jail::Jails* jails, std::shared_ptr<jail::Jail> jail) {
  return std::make_shared<QemuVm>(jails, std::move(jail), true, false);
}

}  // namespace space::vmm
