// The VM of a sandbox, with the guest's part in each pause: its commands are frozen first, so that
// wherever it carries on, they wait until it has the right time and identity.
#pragma once

#include "vmm/capturer.h"

namespace space::sandbox {

Error NotRunning(std::string_view why);

// Apart from Exchange and EndIfHung, one call at a time.
class LiveVm {
 public:
  LiveVm(vmm::Jails* jails, std::shared_ptr<vmm::Vm> vm, Shape shape, Duration guest_timeout)
      : vm_(std::move(vm)), capturer_(jails, vm_.get(), shape), guest_timeout_(guest_timeout) {}

  vmm::Vm& vm() { return *vm_; }
  Async<std::string> Exchange(uint8_t op, std::string payload, Duration extra);
  // A silent guest may come back, and is its user's to delete. A silent VMM is past saving.
  Task<> EndIfHung();

  // Fails the open calls, and later ones. A guest that does not answer is paused all the same.
  Async<> Pause();
  // For one that an earlier server paused.
  void NotePaused() { paused_ = held_ = true; }
  bool paused() const { return paused_; }
  bool held() const { return held_; }
  // From any state.
  Async<> Resume();
  // The VM does not run, or write to its drives, during `work`. Calls wait, and are not cut off.
  Async<> WhileStill(std::function<Async<>()> work);

  struct Captured {
    vmm::Capture capture;
    bool quiet = true;
    std::chrono::microseconds pause{};
  };
  // Has the guest flush its files, so that its disk is of use without its memory. False if it did
  // not.
  Async<bool> Sync();
  // Open calls only wait. If it fails, Resume must follow.
  Async<Captured> CaptureAndRunOn(bool whole);
  // Copies nothing, and leaves it stopped. Once the capture has been read, Pause, Resume or the
  // VM's end must follow.
  Async<Captured> CaptureAndStop(bool whole);
  Async<> MarkSaved() { return capturer_.MarkSaved(); }

  Semaphore turn{1};     // The Worker's, so that a stall never meets another call.
  bool stalled = false;  // See Worker::Stall.

 private:
  void Hold();

  std::shared_ptr<vmm::Vm> vm_;
  vmm::Capturer capturer_;
  Duration guest_timeout_;
  bool paused_ = false;
  bool held_ = false;  // The VMM may be stopped or busy on the server's account.
  uint64_t holds_ = 0;
  bool pinging_ = false;
};

}  // namespace space::sandbox
