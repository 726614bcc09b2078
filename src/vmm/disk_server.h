// The server's side of one VM's disk server. See disk/protocol.h.
//
// The process is in a jail of its own, which ends with the VMM's. Its replies are not trusted.
#pragma once

#include "base/shape.h"
#include "jail/jails.h"
#include "vmm/disk_tracker.h"

namespace space::vmm {

class DiskServer final : public DiskTracker {
 public:
  DiskServer(jail::Jails* jails, std::shared_ptr<jail::Jail> vmm);

  // Returns what the VMM is to use in the place of `file`, which is the disk in its jail.
  Async<Fd> Start(Fd file, Shape shape);
  // Takes over from an earlier server. False if the VM never had a disk server.
  Task<bool> Adopt();

  jail::Jail& vmm() { return *vmm_; }
  bool HasEnded() { return !jail_->IsRunning(); }
  Async<bool> IsWaitingForDisk() { return jail_->IsWaitingForDisk(); }

  // A connection for AwaitWanted. The first call on it returns all that is wanted.
  Result<AsyncFd> Connect() const;
  static Async<std::vector<Extent>> AwaitWanted(AsyncFd* connection);
  Async<> Supply(const Pages* pages);
  Async<> Flush();

  Async<> WatchDisk() override;
  Async<Ranges> TakeDiskWrites(uint64_t disk_bytes) override;
  Async<bool> BeginDiskCopy(const Fd* to, bool only_writes) override;
  Async<> FinishDiskCopy(Deadline deadline) override;

 private:
  Async<> Command(std::string request, const Fd* file, Deadline deadline);
  Async<Fd> TakeWrites();

  jail::Jails* jails_;
  std::shared_ptr<jail::Jail> vmm_;
  std::shared_ptr<jail::Jail> jail_;
  Semaphore connections_{4};  // Fewer than its socket's backlog.
  bool watching_ = false;     // Since this server last asked, and with no failure.
};

// Fails if disk servers cannot run on this host, as without root or FUSE.
Async<> TryDiskServer(jail::Jails* jails);

}  // namespace space::vmm
