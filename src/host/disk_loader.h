// Gives a running VM's disk its absent pages: at once those that the guest waits for, and the rest
// in the background. Once they are all there, the VM needs neither the server nor the snapshot.
//
// An absent page has not been written since the VM was restored, so each later snapshot of that VM
// has it too. That is why the first one can be collected meanwhile.
#pragma once

#include "host/snapshot_io.h"
#include "vmm/disk_server.h"

namespace space::host {

class DiskLoader {
 public:
  // Returns the VM's latest snapshot, or kNotFound if no record names the VM.
  using FindLatest = std::function<Async<runtime::SnapshotRef>()>;

  DiskLoader(jail::Jails* jails, SnapshotIo* snapshots, std::shared_ptr<vmm::DiskServer> server,
             FindLatest find_latest)
      : jails_(jails),
        snapshots_(snapshots),
        server_(std::move(server)),
        find_latest_(std::move(find_latest)) {}

  // Runs until the disk is whole or the VM has ended, and retries whatever may pass, such as an
  // outage of the store. If a page that is still absent is damaged, it ends the VM. `from` may be
  // empty.
  static Task<> Run(std::shared_ptr<DiskLoader> loader, runtime::SnapshotRef from);

  // Returns once the disk is whole, or at the next failure.
  Async<> AwaitWhole();
  // From now on it loads only what the guest waits for, and AwaitWhole fails.
  void StopLoadingAhead();
  // Whether the VM may have waited for an absent page at any time from `since` on.
  bool MayHaveHeldGuest(Deadline since) const { return held_until_ >= since; }
  // Null unless it has given up because the snapshot is damaged.
  const Error* damage() const;

 private:
  struct Pass;

  Async<> Load(runtime::SnapshotRef from);
  Async<> LoadFrom(runtime::SnapshotRef from);
  Task<> LoadWanted(Pass* pass);
  Task<> LoadAhead(Pass* pass);
  Task<> LoadPiece(Pass* pass, size_t index, bool wanted, Semaphore::Permit place);
  Async<> Finish();
  Task<bool> HasOverwrittenDamage();

  jail::Jails* jails_;
  SnapshotIo* snapshots_;
  std::shared_ptr<vmm::DiskServer> server_;
  FindLatest find_latest_;
  bool ahead_ = true;
  bool awaited_ = false;
  std::optional<Result<>> outcome_;
  Deadline held_until_ = kNever;  // kNever also while no pass hears what the VM waits for.
  size_t loaded_pieces_ = 0;      // By all passes.
  std::optional<Error> failure_;  // The latest, if one has come since AwaitWhole was called.
  Ranges failed_pages_;           // Of the piece that ended the last pass, if one did.
  Condition changed_;
};

// Writes the absent pages, if any, into the disk of a VM that has ended. `latest` is that VM's last
// snapshot. For `accept_loss`, see runtime::Booting.
Async<> CompleteDisk(SnapshotIo* snapshots, const jail::Jail* ended, runtime::SnapshotRef latest,
                     std::function<Async<>(uint64_t)> accept_loss = nullptr);

}  // namespace space::host
