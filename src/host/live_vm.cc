#include "host/live_vm.h"

#include "base/log.h"

namespace space::host {
namespace {

constexpr Duration kSyncTimeout = 2min;
// A VMM's sockets close a moment before it is gone.
constexpr Duration kExitLag = 500ms;

}  // namespace

Error NotRunning(std::string_view why) {
  return MakeError(ErrorKind::kConflict, "the sandbox ", why).With("reason", "sandbox_not_running");
}

Async<std::string> LiveVm::Exchange(uint8_t op, std::string payload, Duration extra) {
  if (paused_) co_return NotRunning("was paused");
  Result<std::string> reply =
      co_await vm_->guest().Exchange(op, std::move(payload), guest_timeout_ + extra);
  const bool cut =
      !reply && reply.error().kind == ErrorKind::kUnavailable && !vm_->guest().connected();
  const bool halted = !reply && reply.error().kind == ErrorKind::kGuest && !held_ &&
                      !vm_->guest().connected() && vmm::SaysHalted(vm_->jail().ReadConsole());
  if (!halted && !(cut && co_await vm_->jail().WaitForExit(After(kExitLag)))) co_return reply;
  co_return NotRunning("has stopped, because " + (co_await End()).how);
}

Task<vmm::Ending> LiveVm::End(std::optional<vmm::Ending> known) {
  if (!ending_) ending_ = std::move(known);
  jail::Jail& jail = vm_->jail();
  const Result<std::string> exit = co_await jail.End();
  LogIfFailed(exit, "ending ", jail.vm().str());
  vmm::Ending ending = vmm::ClassifyEnding(exit.value_or("the VMM hung"), jail.ReadConsole());
  if (ending_) std::tie(ending.cause, ending.how) = std::pair(ending_->cause, ending_->how);
  ending_ = ending;
  vm_->guest().Close(NotRunning("has stopped, because " + ending.how));
  co_return ending;
}

Task<> LiveVm::EndIfBroken() {
  jail::Jail& jail = vm_->jail();
  // The guest has dropped that data, and would go on as if it were on the disk.
  if (vmm::SaysWriteFailed(jail.TakeLog())) {
    co_await End(vmm::Ending{vmm::Ending::Cause::kWriteFailed,
                             "the host's disk filled up too fast to hold the guest in time"});
  } else if (vmm::SaysHalted(jail.ReadConsole()) && !held_ && !starved_) {
    // A program may only have printed those words, or a sandbox's old log.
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
    co_await End(vmm::Ending{vmm::Ending::Cause::kWriteFailed, std::string(kHostDiskIsFull)});
    co_return;
  }
  LogIfFailed(co_await vm_->SetHeld(starved), starved ? "holding " : "releasing ",
              vm_->jail().vm().str());
  co_await EndIfBroken();
  // Its clock has stood still.
  if (!starved_ && !held_ && !frozen_) std::ignore = co_await vm_->guest().Release(guest_timeout_);
}

Task<> LiveVm::EndIfHung() {
  if (held_ || starved_ || std::exchange(pinging_, true)) co_return;
  const uint64_t holds_before = holds_;
  const Duration timeout = 2 * guest_timeout_;
  const Result<> answer = co_await vm_->Ping(timeout);
  // Firecracker answers on the thread that also flushes its disk, and a busy disk is no hang.
  if (!answer && answer.error().kind == ErrorKind::kTimeout && holds_ == holds_before &&
      !(co_await vm_->jail().IsWaitingForDisk()).value_or(true)) {
    co_await End(vmm::Ending{
        .how = StrCat("the VMM hung: it did not answer within ", FormatDuration(timeout))});
  }
  pinging_ = false;
}

void LiveVm::Hold() {
  held_ = true;
  ++holds_;
}

Async<> LiveVm::Pause() {
  if (!held_) std::ignore = co_await vm_->guest().Hold(guest_timeout_);
  Hold();
  paused_ = true;
  vm_->guest().Interrupt(NotRunning("was paused"));
  co_return co_await vm_->Pause();
}

Async<> LiveVm::Resume() {
  const Result<> resumed = co_await vm_->Resume();
  paused_ = held_ = frozen_ = false;
  if (resumed) co_return co_await vm_->guest().Release(guest_timeout_);
  vm_->guest().Interrupt(resumed.error());
  co_return resumed;
}

Async<> LiveVm::WhileStill(std::function<Async<>()> work) {
  // One that has had its last capture must never run again.
  if (held_) {
    if (!paused_) CO_TRY(co_await vm_->Pause());
    co_return co_await work();
  }
  Result<> outcome = co_await vm_->guest().Hold(guest_timeout_);
  Hold();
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

Async<LiveVm::Captured> LiveVm::CaptureAndRunOn(bool whole) {
  CO_TRY(co_await capturer_.Prepare({.whole = whole}));
  const Deadline start = After(0ms);
  const Result<> frozen = co_await vm_->guest().Hold(guest_timeout_);
  Hold();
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
  Captured captured{.quiet = (co_await vm_->guest().Hold(guest_timeout_)).has_value()};
  Hold();
  // A new connection would have the VMM write to the guest's memory while that is read.
  if (!captured.quiet) paused_ = true;
  CO_TRY_ASSIGN(captured.capture, co_await capturer_.Finish(co_await capturer_.Take()));
  co_return captured;
}

}  // namespace space::host
