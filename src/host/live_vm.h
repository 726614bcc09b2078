// The VM of a sandbox, with the guest's part in each pause: its commands are frozen first, so that
// wherever it carries on, they wait until it has the right time and identity.
#pragma once

#include "vmm/capturer.h"

namespace space::host {

inline constexpr std::string_view kHostDiskIsFull = "the host's disk is full";

Error NotRunning(std::string_view why);

// Apart from Exchange, SetStarved and those that end it, one call at a time.
class LiveVm {
 public:
  // `frozen`: its commands may be, until Resume.
  LiveVm(jail::Jails* jails, std::shared_ptr<vmm::Vm> vm, Shape shape, Duration guest_timeout,
         bool frozen)
      : vm_(std::move(vm)),
        capturer_(jails, vm_.get(), shape),
        guest_timeout_(guest_timeout),
        frozen_(frozen) {}

  vmm::Vm& vm() { return *vm_; }
  Async<std::string> Exchange(uint8_t op, std::string payload, Duration extra);
  // A silent guest may come back, and is its user's to delete. A silent VMM is past saving.
  Task<> EndIfHung();
  // Ends a guest that has halted, or whose disk has failed a write.
  Task<> EndIfBroken();
  // Ends the VMM and keeps the disk. Calls then fail with how it ended, which is `known` if set.
  Task<vmm::Ending> End(std::optional<vmm::Ending> known = std::nullopt);

  // While the host's disk is full the guest does not run, and calls wait. See DiskGuard.
  Task<> SetStarved(bool starved);
  bool starved() const { return starved_; }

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

  Semaphore turn{1};        // The VmHost's, so that a stall never meets another call.
  bool stalled = false;     // See VmHost::Stall.
  bool expendable = false;  // On a full disk it is ended, and not held.

 private:
  void Hold();

  std::shared_ptr<vmm::Vm> vm_;
  vmm::Capturer capturer_;
  Duration guest_timeout_;
  bool frozen_;
  bool starved_ = false;
  std::optional<vmm::Ending> ending_;
  bool paused_ = false;
  bool held_ = false;  // The VMM may be stopped or busy on the server's account.
  uint64_t holds_ = 0;
  bool pinging_ = false;
};

}  // namespace space::host
