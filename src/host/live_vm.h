// A sandbox's running VM. Each pause first freezes the guest's commands, so that wherever the guest
// resumes, they wait until it has the right time and identity.
#pragma once

#include "host/disk_loader.h"
#include "runtime/runtime.h"
#include "vmm/capturer.h"

namespace space::host {

// Ends the VMM in `jail`, keeps its disk, and tells how it ended.
Task<runtime::Ending> EndVmm(jail::Jail* jail);

// Apart from Exchange, SetStarved and the calls that end the VM, make one call at a time.
class LiveVm {
 public:
  // `frozen` says that the guest's commands may be frozen until Resume.
  LiveVm(jail::Jails* jails, std::shared_ptr<vmm::Vm> vm, Shape shape, Duration guest_timeout,
         bool frozen)
      : jails_(jails),
        vm_(std::move(vm)),
        capturer_(jails, vm_.get(), shape),
        guest_timeout_(guest_timeout),
        frozen_(frozen) {}

  vmm::Vm& vm() { return *vm_; }
  Async<std::string> Exchange(uint8_t op, std::string payload, Duration extra);
  // Ends the VM if its VMM does not answer. A silent guest may recover, so it is left running.
  Task<> EndIfHung();
  // Ends a guest that has halted, or whose disk has failed.
  Task<> EndIfBroken();
  // Ends the VMM and keeps the disk. Calls then fail with how it ended, which is `known` if set.
  Task<runtime::Ending> End(std::optional<runtime::Ending> known = std::nullopt);

  // While the host's disk is full the guest does not run, and calls wait. See DiskGuard.
  Task<> SetStarved(bool starved);
  bool starved() const { return starved_; }
  // For a condemned, starved VM: freezes its commands, then frees its own disk, which may make the
  // space that it needs to flush its volumes. It may be repeated.
  Task<> FreeDisk();

  // Fails the open calls, and later ones. A guest that does not answer is paused all the same.
  Async<> Pause();
  // For a VM that an earlier server paused.
  void NotePaused() { paused_ = held_ = true; }
  bool paused() const { return paused_; }
  bool held() const { return held_; }
  // Works from any state.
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
  // Waits for all of the disk to be loaded, if the next capture needs that.
  Async<> AwaitDiskFor(bool whole);
  // Open calls wait, and are not cut off. After a failure, Resume must follow.
  Async<Captured> CaptureAndRunOn(bool whole);
  // Copies nothing, and leaves it stopped. Once the capture has been read, Pause, Resume or the
  // VM's end must follow.
  Async<Captured> CaptureAndStop(bool whole);
  Async<> MarkSaved() { return capturer_.MarkSaved(); }

  Semaphore lock{1};  // Callers hold it, so that a stall never overlaps another call.
  // When all that is stored of this VM was last read or written in full. Zero if it never was.
  Deadline verified_at;
  std::shared_ptr<DiskLoader> loader;  // Null if its disk was whole from the start.
  bool stalled = false;                // See VmHost::Stall.
  bool expendable = false;             // See Runtime::SetExpendable.
  bool condemned = false;              // See Runtime::Condemn.

 private:
  // Asks the guest to freeze its commands. The VM counts as held even if that fails.
  Async<> Hold();
  Task<bool> IsWaitingForDisk(Deadline since);
  Task<bool> RunUntilFrozen();
  Task<> AwaitSpaceIfCondemned();

  jail::Jails* jails_;
  std::shared_ptr<vmm::Vm> vm_;
  vmm::Capturer capturer_;
  Duration guest_timeout_;
  bool frozen_;
  bool surely_frozen_ = false;  // The guest has confirmed it.
  bool starved_ = false;
  std::optional<runtime::Ending> ending_;
  bool paused_ = false;
  bool held_ = false;  // The server may have paused the VMM, or be keeping it busy.
  uint64_t holds_ = 0;
  bool pinging_ = false;
  bool freeing_ = false;
  bool erasable_ = false;
  Duration time_to_freeze_ = guest_timeout_;  // What RunUntilFrozen has left.
  TaskGroup tasks_{jails_->executor()};
};

using LiveVms = std::map<VmId, std::shared_ptr<LiveVm>>;

}  // namespace space::host
