// The snapshot store and the volumes of the fake host.
#pragma once

#include "simulation/dice.h"
#include "simulation/machine.h"

namespace space::simulation {

class FakeStorage final : public runtime::Snapshots, public runtime::VolumeDisks {
 public:
  FakeStorage(Machine* machine, Dice* dice) : machine_(machine), dice_(dice) {}

  Async<runtime::Saved> Write(StoredSnapshot snapshot);
  Async<StoredSnapshot> Read(runtime::SnapshotRef ref);

  Async<snapshot::Description> Describe(runtime::SnapshotRef ref) override;
  Async<> Verify(runtime::SnapshotRef ref) override;
  Async<runtime::Preloaded> Preload(runtime::SnapshotRef ref, bool all) override;
  Async<Duration> Collect(std::string folder, ReadRoots read_roots) override;

  Async<std::set<VolumeId>> Sweep(std::set<VolumeId> owned) override;
  Async<runtime::Disk> Open(Volume volume, runtime::SnapshotRef stored) override;
  Async<runtime::Disk> Copy(Volume volume, runtime::SnapshotRef stored) override;
  Async<runtime::Saved> Store(Volume volume, runtime::SnapshotRef stored, VmId writer) override;
  Async<> Remove(VolumeId id) override;
  Async<> Discard(VolumeId id) override { return Remove(std::move(id)); }

  // No simulated worker is ever given up for lost, so none has orphans.
  Async<> SetUnstored(VolumeId /*id*/, bool /*unstored*/) override { co_return Ok(); }
  Result<std::vector<runtime::OrphanedCopy>> ListOrphans() override { return {}; }
  Async<runtime::Saved> StoreOrphan(runtime::OrphanedCopy /*orphan*/, runtime::SnapshotRef /*into*/,
                                    uint32_t /*size_mib*/) override {
    co_return MakeError(ErrorKind::kNotFound, "no such orphan");
  }
  Result<> RemoveOrphan(const runtime::OrphanedCopy& /*orphan*/) override { return Ok(); }

 private:
  Machine* machine_;
  Dice* dice_;
};

}  // namespace space::simulation
