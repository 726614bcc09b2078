#include "host/live_vm.h"

#include "base/log.h"
#include "vmm/vm_files.h"
#include "wire/volume_messages.h"

namespace space::host {
namespace {

constexpr Duration kSyncTimeout = 2min;
// A VMM's sockets close a moment before it is gone.
constexpr Duration kExitLag = 500ms;
// More than a guest can write between two looks at the free space.
constexpr uint64_t kLeastFreeToRun = 8 * kMiB;

// A frozen guest holds its replies back. A new connection ends that, and thaws nothing.
Task<> FreezeCommands(std::shared_ptr<vmm::Vm> vm, Duration timeout,
                      std::shared_ptr<std::optional<Result<>>> outcome) {
  if (outcome->emplace(co_await vm->guest().Hold(timeout)))
    vm->guest().Interrupt(MakeError(ErrorKind::kUnavailable, "the sandbox is being deleted"));
}

}  // namespace

Async<std::string> LiveVm::Exchange(uint8_t op, std::string payload, Duration extra) {
  if (paused_) co_return runtime::NotRunning("was paused");
  // Starting a command would thaw the others, perhaps on a disk that reads as zeros.
  if (condemned && op != wire::FlushVolume::kOp) co_return runtime::NotRunning("was deleted");
  co_await AwaitSpaceIfCondemned();
  Result<std::string> reply =
      co_await vm_->guest().Exchange(op, std::move(payload), guest_timeout_ + extra);
  const bool cut =
      !reply && reply.error().kind == ErrorKind::kUnavailable && !vm_->guest().connected();
  const bool halted = !reply && reply.error().kind == ErrorKind::kGuest && !held_ &&
                      !vm_->guest().connected() && runtime::SaysHalted(vm_->jail().ReadConsole());
  if (!halted && !(cut && co_await vm_->jail().WaitForExit(After(kExitLag)))) co_return reply;
  co_return runtime::NotRunning("has stopped, because " + (co_await End()).how);
}

Task<runtime::Ending> EndVmm(jail::Jail* jail) {
  const Result<std::string> exit = co_await jail->End();
  LogIfFailed(exit, "ending ", jail->vm().str());
  co_return runtime::ClassifyEnding(exit.value_or("the VMM hung"), jail->ReadConsole());
}

Task<runtime::Ending> LiveVm::End(std::optional<runtime::Ending> known) {
  if (loader && loader->damage() != nullptr) {
    known = {runtime::Ending::Cause::kDiskFailed,
             "its disk could not be loaded, as " + loader->damage()->message};
  }
  if (!ending_) ending_ = std::move(known);
  runtime::Ending ending = co_await EndVmm(&vm_->jail());
  if (ending_) std::tie(ending.cause, ending.how) = std::pair(ending_->cause, ending_->how);
  ending_ = ending;
  vm_->guest().Close(runtime::NotRunning("has stopped, because " + ending.how));
  co_return ending;
}

Task<> LiveVm::EndIfBroken() {
  jail::Jail& jail = vm_->jail();
  // The guest has dropped that data, and would go on as if it were on the disk.
  if (runtime::SaysWriteFailed(jail.TakeLog())) {
    co_await End(runtime::Ending{runtime::Ending::Cause::kDiskFailed,
                                 "the host's disk filled up too fast to hold the guest in time"});
  } else if (vm_->disk_server() && vm_->disk_server()->HasEnded() && jail.IsRunning()) {
    co_await End(runtime::Ending{.how = "its disk server ended"});
  } else if (runtime::SaysHalted(jail.ReadConsole()) && !held_ && !starved_) {
    // Ask the agent too, because a program may only have printed those words.
    const auto answer =
        co_await vm_->guest().Call(wire::GetPresence{}, std::min<Duration>(guest_timeout_, 5s));
    if (!answer && answer.error().kind == ErrorKind::kGuest && !held_) co_await End();
  }
}

Task<> LiveVm::SetStarved(bool starved) {
  if (std::exchange(starved_, starved) == starved) co_return;
  ++holds_;
  vm_->guest().SetStalled(starved);
  if (starved && expendable) {
    co_await End(runtime::Ending{runtime::Ending::Cause::kDiskFailed,
                                 std::string(runtime::kHostDiskIsFull)});
    co_return;
  }
  LogIfFailed(co_await vm_->SetHeld(starved), starved ? "holding " : "releasing ",
              vm_->jail().vm().str());
  co_await EndIfBroken();
  // The guest's clock stood still, and Release sets it.
  if (!starved_ && !held_ && !frozen_ && !condemned)
    std::ignore = co_await vm_->guest().Release(guest_timeout_);
}

// Runs the starved guest, on the space that was reserved for it, until it has frozen its commands.
// False if that must be tried again. A guest that uses up its time, over all tries, is ended: it
// must neither keep its disk by not answering, nor run on without it.
Task<bool> LiveVm::RunUntilFrozen() {
  if (jails_->FreeBytes() < 2 * kLeastFreeToRun) co_return false;
  const auto frozen = std::make_shared<std::optional<Result<>>>();
  tasks_.Spawn(FreezeCommands(vm_, guest_timeout_, frozen));
  std::ignore = co_await vm_->SetHeld(false);
  std::ignore = co_await vm_->Resume();  // A VM that was adopted counts as paused until then.
  const Deadline deadline = After(time_to_freeze_);
  while (!*frozen && !surely_frozen_ && !Passed(deadline) && jails_->FreeBytes() > kLeastFreeToRun)
    co_await Sleep(2ms);
  time_to_freeze_ = floor<Duration>(deadline - After(0ms));
  LogIfFailed(co_await vm_->SetHeld(starved_), "holding ", vm_->jail().vm().str());
  const Result<> outcome = frozen->value_or(MakeError(ErrorKind::kGuest, "it did not answer"));
  if (outcome || surely_frozen_) co_return true;
  if (!*frozen && time_to_freeze_ > 0ms) co_return false;  // It ran out of space.
  LogIfFailed(outcome, "freezing ", vm_->jail().vm().str());
  if (outcome.error().kind != ErrorKind::kGuest || !starved_) co_return false;
  co_await End(runtime::Ending{.how = "its guest did not answer while it was being deleted"});
  co_return true;
}

// A command that went on running could copy zeros from the freed disk into a volume.
Task<> LiveVm::FreeDisk() {
  if (std::exchange(freeing_, true)) co_return;
  jail::Jail& jail = vm_->jail();
  std::ignore = co_await jail.threads().Run([&] { return vmm::FreeReserve(jail); });
  if (!erasable_) erasable_ = surely_frozen_ || co_await RunUntilFrozen();
  if (erasable_ && starved_)
    LogIfFailed(co_await jail.threads().Run([&] { return vmm::EraseDisk(jail); }), jail.vm().str());
  freeing_ = false;
}

Task<> LiveVm::AwaitSpaceIfCondemned() {
  while (condemned && !ending_ && (starved_ || freeing_)) co_await Sleep(100ms);
}

Task<bool> LiveVm::IsWaitingForDisk(Deadline since) {
  if (loader && loader->MayHaveHeldGuest(since)) co_return true;
  if (vm_->disk_server() && (co_await vm_->disk_server()->IsWaitingForDisk()).value_or(true))
    co_return true;
  co_return (co_await vm_->jail().IsWaitingForDisk()).value_or(true);
}

Task<> LiveVm::EndIfHung() {
  if (held_ || starved_ || std::exchange(pinging_, true)) co_return;
  const uint64_t holds_before = holds_;
  const Duration timeout = 2 * guest_timeout_;
  const Deadline asked = After(0ms);
  const Result<> answer = co_await vm_->Ping(timeout);
  // Firecracker answers on the thread that also flushes its disk, and a busy disk is no hang.
  if (!answer && answer.error().kind == ErrorKind::kTimeout && holds_ == holds_before &&
      !co_await IsWaitingForDisk(asked)) {
    co_await End(runtime::Ending{
        .how = StrCat("the VMM hung: it did not answer within ", FormatDuration(timeout))});
  }
  pinging_ = false;
}

Async<> LiveVm::Hold() {
  Result<> frozen = co_await vm_->guest().Hold(guest_timeout_);
  surely_frozen_ = frozen.has_value();
  held_ = true;
  ++holds_;
  co_return frozen;
}

Async<> LiveVm::Pause() {
  if (!held_) std::ignore = co_await Hold();
  paused_ = true;
  vm_->guest().Interrupt(runtime::NotRunning("was paused"));
  co_return co_await vm_->Pause();
}

Async<> LiveVm::Resume() {
  co_await AwaitSpaceIfCondemned();
  const Result<> resumed = co_await vm_->Resume();
  paused_ = held_ = frozen_ = surely_frozen_ = false;
  if (resumed && condemned) {
    vm_->guest().Interrupt(runtime::NotRunning("was deleted").As(ErrorKind::kUnavailable));
    co_return resumed;
  }
  if (resumed) co_return co_await vm_->guest().Release(guest_timeout_);
  vm_->guest().Interrupt(resumed.error());
  co_return resumed;
}

Async<> LiveVm::WhileStill(std::function<Async<>()> work) {
  // A VM that has had its last capture must never run again.
  if (held_) {
    if (!paused_) CO_TRY(co_await vm_->Pause());
    co_return co_await work();
  }
  Result<> outcome = co_await Hold();
  if (outcome) outcome = co_await vm_->Pause();
  if (outcome) outcome = co_await work();
  CO_TRY(co_await Resume());
  co_return outcome;
}

Async<bool> LiveVm::Sync() {
  if (paused_) CO_TRY(co_await vm_->Resume());  // Its commands stay frozen.
  bool flushed = (co_await vm_->guest().Connect(guest_timeout_)).has_value();
  if (flushed) flushed = (co_await vm_->guest().Call(wire::Sync{}, kSyncTimeout)).has_value();
  if (paused_) CO_TRY(co_await vm_->Pause());
  co_return flushed;
}

Async<> LiveVm::AwaitDiskFor(bool whole) {
  if (!loader || (!whole && vm_->disk_changes().are_known())) co_return Ok();
  co_return co_await loader->AwaitWhole();
}

Async<LiveVm::Captured> LiveVm::CaptureAndRunOn(bool whole) {
  CO_TRY(co_await capturer_.Prepare({.whole = whole}));
  const Deadline start = After(0ms);
  const Result<> frozen = co_await Hold();
  Result<vmm::Capture> taken = frozen ? co_await capturer_.Take() : frozen.error();
  const Result<> resumed = co_await Resume();
  Captured captured{.pause = ceil<std::chrono::microseconds>(After(0ms) - start)};
  CO_TRY_ASSIGN(captured.capture, co_await capturer_.Finish(std::move(taken)));
  CO_TRY(resumed);
  co_return captured;
}

Async<LiveVm::Captured> LiveVm::CaptureAndStop(bool whole) {
  if (paused_) CO_TRY(co_await vm_->Resume());
  CO_TRY(co_await capturer_.Prepare({.in_place = true, .whole = whole}));
  // A guest must not be able to keep its memory by not answering.
  Captured captured{.quiet = (co_await Hold()).has_value()};
  // A new connection would have the VMM write to the guest's memory while that is read.
  if (!captured.quiet) paused_ = true;
  CO_TRY_ASSIGN(captured.capture, co_await capturer_.Finish(co_await capturer_.Take()));
  co_return captured;
}

}  // namespace space::host
