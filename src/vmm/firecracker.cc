// Firecracker, on KVM.
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "vmm/firecracker_api.h"
#include "vmm/firecracker_machine.h"
#include "vmm/mapped_memory.h"
#include "vmm/memory_gate.h"
#include "vmm/runtimes.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

constexpr Duration kFirecrackerTimeout = 60s;
constexpr Duration kSaveTimeout = 10min;  // A save may write all of the guest's memory.
constexpr int kFirstDriveFd = static_cast<int>(FirecrackerFd::kFirstSlot);

// Firecracker saves only the pages that changed, and leaves holes for the others. Where memory
// files get huge pages, the neighbours of a changed page would read as having changed to zero.
bool MemoryFilesKeepHoles() {
  const Result<Fd> file = MakeMemoryFile("probe");
  return file && ftruncate(file->get(), 8 * kMiB) == 0 && WriteAllAt(file->get(), "x", 0) &&
         lseek(file->get(), 0, SEEK_HOLE) == kPageBytes;
}

launcher::Limits FirecrackerLimits(Shape shape) {
  launcher::Limits limits = LimitsFor(shape);
  limits.memory_bytes += shape.memory_mib * kMiB;  // What it has saved, until that is stored.
  return limits;
}

class FirecrackerVm final : public Vm {
 public:
  enum class State : uint8_t {
    kRunning,
    kStopped,  // As a process.
    kPaused,   // By its API, in a way that is safe to resume.
    kUnknown,
  };

  // Each vsock connection is a new stream, so none starts in the middle of a request.
  FirecrackerVm(jail::Jails* jails, std::shared_ptr<jail::Jail> jail, State state)
      : Vm(jails, std::move(jail)),
        state_(state),
        guest_(
            jails->executor(),
            [this](Deadline deadline) { return DialVsock(jail_.get(), deadline); }, true) {}

  channel::GuestChannel& guest() override { return guest_; }
  Async<> Ping(Duration timeout) override { return Call("GET", "/", {}, timeout); }

  Async<Fd> BorrowMemory() override { return Borrow(FirecrackerFd::kMemory); }

  // Stops the process, because the thread behind the API is also the one that writes to the disk.
  Async<> SetHeld(bool held) override {
    held_ = held;
    return jail_->SetStopped(held_ || stopped_);
  }

  Async<> Pause() override {
    if (state_ == State::kUnknown) CO_TRY(co_await Resume());
    if (state_ != State::kRunning) co_return Ok();
    CO_TRY_ASSIGN(const std::string version, co_await AskRunningVersion());
    const bool stop = FirecrackerPauseHangsVsock(version);
    state_ = State::kUnknown;
    CO_TRY(co_await (stop ? SetStopped(true) : SetState("Paused")));
    state_ = stop ? State::kStopped : State::kPaused;
    co_return Ok();
  }

  Async<> Resume() override {
    State from = std::exchange(state_, State::kUnknown);
    if (from == State::kStopped || from == State::kUnknown) CO_TRY(co_await SetStopped(false));
    if (from == State::kUnknown) {
      CO_TRY_ASSIGN(const json::object about,
                    co_await CallFirecracker(jail_.get(), "GET", "/", {}, After(kSaveTimeout)));
      // The VM may have been paused for a snapshot that never came. One more loses nothing.
      if (StringAt(about, "state") == "Paused") {
        guest_.Detach();
        CO_TRY(co_await CreateSnapshot(false));
        from = State::kPaused;
      }
    }
    if (from == State::kPaused) CO_TRY(co_await SetState("Resumed"));
    state_ = State::kRunning;
    co_return Ok();
  }

  Async<> Boot(const Vmm* vmm, const runtime::GuestImage* image, Shape shape, Fill fill_disk,
               Duration timeout, Slots slots) override {
    const VmmSettings* settings = &vmm->settings();
    booted_ = true;
    CO_TRY_ASSIGN(const Fd nothing, MakeSealedFile("nothing", ""));
    CO_TRY_ASSIGN(Fd disk, co_await MakeDisk(jail_.get(), std::move(fill_disk), shape));
    CO_TRY_ASSIGN(std::vector<Fd> fds,
                  PrepareFiles(*image, *settings, "", nothing, std::move(disk)));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->kernel, O_RDONLY));
    CO_TRY_ASSIGN(fds.emplace_back(), Reopen(image->initramfs, O_RDONLY));
    launcher::Limits limits = FirecrackerLimits(shape);
    CO_TRY(AddSlots(*jail_, slots, {}, kFirstDriveFd, &fds, &limits));
    CO_TRY(co_await jail_->Start(Arguments(*settings), std::move(fds), limits, false,
                                 jail::Jail::Stdout::kToConsole));
    CO_TRY(co_await RequireVersion(vmm->runtime().version));
    for (FirecrackerSetting& setting :
         FirecrackerMachine(shape, settings->io, slots, vmm->runtime().devices)) {
      CO_TRY(co_await Call("PUT", std::move(setting.path), std::move(setting.body)));
    }
    CO_TRY(co_await Call("PUT", "/actions", {{"action_type", "InstanceStart"}}));
    co_return co_await guest_.Connect(timeout);
  }

  Async<> Restore(const Vmm* vmm, const Snapshot* snapshot, Restoring how) override {
    const VmmSettings* settings = &vmm->settings();
    const Shape shape = snapshot->shape;
    CO_TRY_ASSIGN(Fd disk, co_await RestoreDisk(vmm, snapshot, &how));
    CO_TRY_ASSIGN(std::vector<Fd> fds, PrepareFiles(*snapshot->image, *settings, snapshot->devices,
                                                    *snapshot->memory, std::move(disk)));
    launcher::Limits limits = FirecrackerLimits(shape);
    CO_TRY(AddSlots(*jail_, snapshot->slots, how.drives, kFirstDriveFd, &fds, &limits));
    std::pair<Fd, Fd> gate;
    if (snapshot->patch_memory) {
      CO_TRY_ASSIGN(gate, MakeSocketPair(SOCK_SEQPACKET));
    }
    CO_TRY(co_await jail_->Start(Arguments(*settings), std::move(fds), limits, how.background,
                                 jail::Jail::Stdout::kToConsole, std::move(gate.second)));
    CO_TRY(co_await RequireVersion(vmm->runtime().version));
    if (how.launched) how.launched(jail_->vm());
    // With no drive to write to it may run at once, which saves a call.
    const bool at_once = how.drives.empty();
    if (snapshot->stored) co_await disk_changes().StartAsSaved();
    Result<> loaded;
    if (snapshot->patch_memory) {
      CO_TRY_ASSIGN(MemoryGate held, MemoryGate::Receive(jails_->executor(), gate.first));
      TaskGroup tasks(jails_->executor());
      Future<void> patched(&tasks, Patch(snapshot, &held));
      loaded = co_await Load(at_once, kSaveTimeout);
      held.Close();
      CO_TRY(co_await patched.Get());
      if (loaded && !patched_)
        co_return MakeError(ErrorKind::kInternal, "Firecracker did not wait for its memory");
    } else {
      loaded = co_await Load(at_once, kFirecrackerTimeout);
    }
    CO_TRY(co_await how.AfterLoading(loaded));
    if (!at_once) CO_TRY(co_await SetState("Resumed"));
    co_return co_await guest_.Connect(kFirecrackerTimeout);
  }

  Async<> PrepareCapture(Shape shape, Capturing how) override {
    whole_ = how.whole;
    memory_bytes_ = shape.memory_mib * kMiB;
    co_return Ok();
  }

  Async<Capture> PauseAndCapture() override {
    guest_.Detach();  // A snapshot resets every vsock connection.
    state_ = State::kUnknown;
    CO_TRY(co_await SetState("Paused"));
    CO_TRY(co_await CreateSnapshot(whole_));
    state_ = State::kPaused;
    CO_TRY_ASSIGN(const Fd devices, co_await Borrow(FirecrackerFd::kSavedDevices));
    CO_TRY_ASSIGN(Fd memory, co_await Borrow(FirecrackerFd::kSavedMemory));
    co_return co_await jails_->threads().Run([&]() -> Result<Capture> {
      Capture capture{.rest = booted_ || whole_ ? Capture::Rest::kZero : Capture::Rest::kSaved};
      TRY_ASSIGN(capture.devices, ReadDevices(devices));
      TRY_ASSIGN(capture.memory, DataPages(std::move(memory), memory_bytes_));
      return capture;
    });
  }

  // Until this call, each snapshot is merged into the last, so an unstored one loses nothing.
  Async<> ForgetChanges() override {
    CO_TRY_ASSIGN(const Fd memory, co_await Borrow(FirecrackerFd::kSavedMemory));
    co_return co_await jails_->threads().Run(
        [&] { return CheckSystem(ftruncate(memory.get(), 0), "freeing saved memory"); });
  }

 private:
  static std::vector<std::string> Arguments(const VmmSettings& settings) {
    std::vector<std::string> arguments = {
        "--api-sock", StrCat(launcher::kSocketDirectory, '/', kFirecrackerApiSocket),
        "--level",    "Warn",
        "--log-path", DescriptorPath(STDERR_FILENO)};
    if (!settings.seccomp_filter.empty()) {
      arguments.insert(arguments.end(),
                       {"--seccomp-filter", PathOf(FirecrackerFd::kSeccompFilter)});
    }
    return arguments;
  }

  // The descriptors from kSeccompFilter to kSavedMemory.
  static Result<std::vector<Fd>> PrepareFiles(const runtime::GuestImage& image,
                                              const VmmSettings& settings, std::string_view devices,
                                              const Fd& memory, Fd disk) {
    std::vector<Fd> fds;
    TRY_ASSIGN(fds.emplace_back(), MakeSealedFile("seccomp", settings.seccomp_filter));
    TRY_ASSIGN(fds.emplace_back(), MakeSealedFile("devices", devices));
    TRY_ASSIGN(fds.emplace_back(), Reopen(memory, O_RDONLY));
    TRY_ASSIGN(fds.emplace_back(), Reopen(image.root, O_RDONLY));
    fds.push_back(std::move(disk));
    TRY_ASSIGN(fds.emplace_back(), MakeMemoryFile("saved-devices"));
    TRY_ASSIGN(fds.emplace_back(), MakeMemoryFile("saved-memory"));
    return fds;
  }

  Async<> Load(bool resume, Duration timeout) {
    return Call("PUT", "/snapshot/load",
                {{"snapshot_path", PathOf(FirecrackerFd::kDevices)},
                 {"mem_backend",
                  {{"backend_type", "File"}, {"backend_path", PathOf(FirecrackerFd::kMemory)}}},
                 {"track_dirty_pages", true},
                 {"resume_vm", resume}},
                timeout);
  }

  // Runs beside Load. If Firecracker never reaches the gate, Load has the reason.
  Async<> Patch(const Snapshot* snapshot, MemoryGate* gate) {
    if (!co_await gate->AwaitArrival(kNever)) co_return Ok();
    const Result<MappedMemory> memory = co_await MappedMemory::Find(jail_.get(), snapshot->shape);
    const Result<> written =
        memory ? co_await snapshot->patch_memory({memory->mem.get(), memory->regions})
               : memory.error();
    patched_ = written.has_value();
    if (patched_) co_await gate->StayOpen();
    gate->Close();
    co_return written;
  }

  Async<> CreateSnapshot(bool whole) {
    return Call("PUT", "/snapshot/create",
                {{"snapshot_type", !whole && MemoryFilesKeepHoles() ? "Diff" : "Full"},
                 {"snapshot_path", PathOf(FirecrackerFd::kSavedDevices)},
                 {"mem_file_path", PathOf(FirecrackerFd::kSavedMemory)}},
                kSaveTimeout);
  }
  Async<Fd> Borrow(FirecrackerFd fd) { return jail_->BorrowMemoryFile(static_cast<int>(fd)); }

  Async<std::string> AskRunningVersion() {
    CO_TRY_ASSIGN(const json::object about, co_await CallFirecracker(jail_.get(), "GET", "/", {},
                                                                     After(kFirecrackerTimeout)));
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
               Duration timeout = kFirecrackerTimeout) {
    CO_TRY(co_await CallFirecracker(jail_.get(), std::move(method), std::move(path),
                                    std::move(body), After(timeout)));
    co_return Ok();
  }
  Async<> SetStopped(bool stopped) {
    stopped_ = stopped;
    return jail_->SetStopped(held_ || stopped_);
  }
  Async<> SetState(std::string_view state) { return Call("PATCH", "/vm", {{"state", state}}); }

  State state_;
  bool stopped_ = false;
  bool held_ = false;
  bool booted_ = false;
  bool patched_ = false;
  bool whole_ = false;
  uint64_t memory_bytes_ = 0;
  channel::GuestChannel guest_;
};

class Firecracker final : public Vmm {
 public:
  Firecracker(jail::Jails* jails, const VmmSettings* settings, VmmInfo runtime, bool has_gate)
      : Vmm(jails, settings, std::move(runtime)), has_gate_(has_gate) {}

  bool can_patch_memory() const override { return has_gate_; }
  bool notes_disk_writes() const override { return false; }

  std::string DescribeSettings(Shape shape, Slots slots) const override {
    std::string text;
    for (const FirecrackerSetting& setting :
         FirecrackerMachine(shape, settings().io, slots, runtime().devices))
      text += ToJson(setting.body) + '\n';
    return text;
  }

  std::shared_ptr<Vm> NewVm(jail::Jails* jails, std::shared_ptr<jail::Jail> jail,
                            bool /*quiet*/) const override {
    return std::make_shared<FirecrackerVm>(jails, std::move(jail), FirecrackerVm::State::kRunning);
  }

 private:
  bool has_gate_;
};

Async<> TryMemoryGate(jail::Jails* jails) {
  CO_TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
  CO_TRY_ASSIGN(const std::shared_ptr<jail::Jail> jail, jails->Create());
  const Result<> started = co_await jail->Start({"--version"}, {}, LimitsFor(kSmallestShape), false,
                                                jail::Jail::Stdout::kToLog, std::move(ends.second));
  co_await jail->Destroy();
  co_return started;
}

}  // namespace

Async<std::unique_ptr<Vmm>> OpenFirecracker(jail::Jails* jails, const VmmSettings* settings) {
  CO_TRY_ASSIGN(const std::string version, co_await AskVersion(jails, "Firecracker v"));
  VmmInfo runtime = FirecrackerRuntime(version, *settings);
  if (runtime.fault.empty()) {
    CO_TRY_ASSIGN(runtime.snapshot_format, co_await AskVersion(jails, "v", "--snapshot-version"));
  }
  const Result<> gate = co_await TryMemoryGate(jails);
  LogIfFailed(gate, "each wake will copy its template's memory");
  co_return std::make_unique<Firecracker>(jails, settings, std::move(runtime), gate.has_value());
}

std::shared_ptr<Vm> FirecrackerVmIn(jail::Jails* jails, std::shared_ptr<jail::Jail> jail) {
  return std::make_shared<FirecrackerVm>(jails, std::move(jail), FirecrackerVm::State::kUnknown);
}

}  // namespace space::vmm
