#include "simulation/fake_storage.h"

namespace space::simulation {

Async<runtime::Saved> FakeStorage::Write(StoredSnapshot snapshot) {
  const std::string manifest = NewUuid();
  StoredSnapshot* const stored = &(machine_->snapshots[manifest] = std::move(snapshot));
  ++stored->leases;
  const runtime::ChunkLease lease([stored] { --stored->leases; });
  CO_TRY(co_await dice_->Attempt("the snapshot store"));
  if (!Passed(machine_->full_until)) co_return MakeError(ErrorKind::kNoSpace, "the disk is full");
  co_return runtime::Saved{manifest, 1, lease};
}

Async<StoredSnapshot> FakeStorage::Read(runtime::SnapshotRef ref) {
  CO_TRY(co_await dice_->Attempt("the snapshot store"));
  const auto found = machine_->snapshots.find(ref.manifest);
  if (found != machine_->snapshots.end() && !found->second.damaged) co_return found->second;
  co_return MakeError(ErrorKind::kInternal, "the snapshot ", Quote(ref.manifest), " is damaged")
      .Because(reason::kSnapshotDamaged);
}

Async<snapshot::Description> FakeStorage::Describe(runtime::SnapshotRef ref) {
  CO_TRY_ASSIGN(const StoredSnapshot stored, co_await Read(std::move(ref)));
  co_return stored.description;
}

Async<> FakeStorage::Verify(runtime::SnapshotRef ref) {
  CO_TRY(co_await Read(std::move(ref)));
  co_return Ok();
}

Async<runtime::Preloaded> FakeStorage::Preload(runtime::SnapshotRef ref, bool /*all*/) {
  CO_TRY_ASSIGN(const StoredSnapshot stored, co_await Read(std::move(ref)));
  if (stored.memory) co_return runtime::Preloaded();
  co_return MakeError(ErrorKind::kConflict, "it has only a disk").Because(reason::kNoMemory);
}

// As in the real collector, whatever has had a lease since before the roots were read stays.
Async<Duration> FakeStorage::Collect(std::string /*folder*/, ReadRoots read_roots) {
  std::set<std::string> garbage;
  for (const auto& [manifest, stored] : machine_->snapshots) {
    if (stored.leases == 0) garbage.insert(manifest);
  }
  CO_TRY_ASSIGN(const std::vector<std::string> roots, co_await read_roots());
  CO_TRY(co_await dice_->Attempt("the snapshot store"));
  for (const std::string& root : roots) garbage.erase(root);
  for (const std::string& manifest : garbage) machine_->snapshots.erase(manifest);
  const Duration cpu = std::exchange(machine_->collection_cpu, 0ms);
  if (machine_->collection_wait > 0ms)
    co_await Sleep(std::exchange(machine_->collection_wait, 0ms));
  co_return cpu;
}

Async<std::set<VolumeId>> FakeStorage::Sweep(std::set<VolumeId> owned) {
  co_await dice_->Delay();
  auto& copies = machine_->working_copies;
  std::erase_if(copies, [&](const auto& each) { return !owned.contains(each.first); });
  std::erase_if(owned, [&](const VolumeId& id) { return !copies.contains(id); });
  co_return owned;
}

Async<runtime::Disk> FakeStorage::Copy(Volume volume, runtime::SnapshotRef stored) {
  CO_TRY(co_await dice_->Attempt("copying a volume"));
  const auto copy = std::make_shared<Drive>();
  if (machine_->working_copies.contains(volume.id)) {
    copy->files = machine_->working_copies.at(volume.id)->files;
  } else if (!stored.manifest.empty()) {
    CO_TRY_ASSIGN(const StoredSnapshot snapshot, co_await Read(std::move(stored)));
    copy->files = snapshot.disk;
  }
  co_return copy;
}

Async<runtime::Disk> FakeStorage::Open(Volume volume, runtime::SnapshotRef stored) {
  if (!machine_->working_copies.contains(volume.id)) {
    CO_TRY_ASSIGN(const runtime::Disk copy, co_await Copy(volume, std::move(stored)));
    machine_->working_copies[volume.id] = std::static_pointer_cast<const Drive>(copy);
  }
  co_return machine_->working_copies.at(volume.id);
}

Async<runtime::Saved> FakeStorage::Store(Volume volume, runtime::SnapshotRef /*stored*/,
                                         VmId /*writer*/) {
  co_await dice_->Delay();
  if (!machine_->working_copies.contains(volume.id))
    co_return MakeError(ErrorKind::kInternal, "it has no working copy");
  co_return co_await Write({.disk = machine_->working_copies.at(volume.id)->files});
}

Async<> FakeStorage::Remove(VolumeId id) {
  co_await dice_->Delay();
  machine_->working_copies.erase(id);
  co_return Ok();
}

}  // namespace space::simulation
