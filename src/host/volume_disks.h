// Volumes' working copies, as sparse files.
#pragma once

#include "host/live_vm.h"
#include "host/snapshot_io.h"

namespace space::host {

class VolumeDisks final : public runtime::VolumeDisks {
 public:
  VolumeDisks(jail::Jails* jails, SnapshotIo* snapshots, const runtime::BuiltinTemplates* templates,
              const LiveVms* vms, std::string directory)
      : jails_(jails),
        snapshots_(snapshots),
        templates_(templates),
        vms_(vms),
        directory_(std::move(directory)) {}

  Async<std::set<VolumeId>> Sweep(std::set<VolumeId> owned) override;
  Async<runtime::Disk> Open(Volume volume, runtime::SnapshotRef stored) override;
  Async<runtime::Disk> Copy(Volume volume, runtime::SnapshotRef stored) override;
  Async<runtime::Saved> Store(Volume volume, runtime::SnapshotRef stored, VmId writer) override;
  Async<> Remove(VolumeId id) override;
  Async<> SetUnstored(VolumeId id, bool unstored) override;
  Async<> Discard(VolumeId id) override;
  Result<std::vector<runtime::OrphanedCopy>> ListOrphans() override;
  Async<runtime::Saved> StoreOrphan(runtime::OrphanedCopy orphan, runtime::SnapshotRef into,
                                    uint32_t size_mib) override;
  Result<> RemoveOrphan(const runtime::OrphanedCopy& orphan) override;

 private:
  std::string PathOf(const VolumeId& id) const { return StrCat(directory_, '/', id.str()); }
  std::string PathOf(const runtime::OrphanedCopy& orphan) const {
    return StrCat(OrphansDirectory(), '/', orphan.was.str(), '.', orphan.becomes.str());
  }
  std::string MarksDirectory() const { return directory_ + "-unstored"; }
  std::string OrphansDirectory() const { return directory_ + "-recovered"; }
  Result<> DiscardFile(const std::string& name) const;
  Async<> CopyInto(Volume volume, runtime::Disk* copy);
  Async<runtime::Saved> StoreFile(Fd file, runtime::SnapshotRef previous, uint32_t size_mib);

  jail::Jails* jails_;
  SnapshotIo* snapshots_;
  const runtime::BuiltinTemplates* templates_;
  const LiveVms* vms_;
  std::string directory_;
  ThreadPool threads_{2};
};

}  // namespace space::host
