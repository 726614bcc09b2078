#include "sandbox/live_vm.h"

namespace space::sandbox {
namespace {

constexpr Duration kSyncPatience = 2min;

}  // namespace

Error NotRunning(std::string_view why) {
  return MakeError(ErrorKind::kConflict, "the sandbox ", why).With("reason", "sandbox_not_running");
}

Async<std::string> LiveVm::Exchange(uint8_t op, std::string payload, Duration extra) {
  if (paused_) co_return NotRunning("was paused");
  co_return co_await vm_->guest().Exchange(op, std::move(payload), guest_timeout_ + extra);
}

Task<> LiveVm::EndIfHung() {
  if (held_ || std::exchange(pinging_, true)) co_return;
  const uint64_t holds_before = holds_;
  const Duration patience = 2 * guest_timeout_;
  const Result<> answer = co_await vm_->Ping(patience);
  // Firecracker answers on the thread that also flushes its disk, and a busy disk is no hang.
  if (!answer && answer.error().kind == ErrorKind::kTimeout && holds_ == holds_before &&
      !(co_await vm_->jail().IsWaitingForDisk()).value_or(true)) {
    vm_->jail().SetEnding(
        StrCat("the VMM hung: it did not answer within ", FormatDuration(patience)));
    co_await vm_->Destroy(NotRunning("has stopped"));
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
  paused_ = held_ = false;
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
  if (flushed) flushed = (co_await vm_->guest().Call(wire::Sync{}, kSyncPatience)).has_value();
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

}  // namespace space::sandbox
