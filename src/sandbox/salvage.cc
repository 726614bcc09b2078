#include "sandbox/salvage.h"

#include "base/log.h"
#include "sandbox/volumes/slots.h"

namespace space::sandbox {

Async<std::set<VmId>> Salvage::Find() {
  std::set<VmId> vms;
  const Result<std::set<VmId>> present = runtime_->ListVms();
  if (!present && present.error().kind != ErrorKind::kNotFound) co_return present.error();
  CO_TRY_ASSIGN(disks_, co_await table_.OwnersOf(present.value_or(vms), registry_->owner()));
  for (const store::DiskOwner& each : disks_) vms.insert(each.vm);
  co_return vms;
}

Task<> Salvage::Run() {
  for (Duration pause = 1s;; co_await Sleep(pause), pause = std::min<Duration>(2 * pause, 5min)) {
    for (const store::DiskOwner& each : std::exchange(disks_, {})) {
      const Result<bool> done = co_await KeepDisk(each);
      LogIfFailed(done, "storing the newer disk of ", each.sandbox.str());
      if (!done.value_or(false)) disks_.push_back(each);
    }
    LogIfFailed(co_await KeepVolumes(), "storing the newer copy of a volume");
  }
}

Async<bool> Salvage::KeepDisk(store::DiskOwner owner) {
  CO_TRY_ASSIGN(const auto sandbox, co_await registry_->Read(owner.org, owner.sandbox));
  // The record still names this disk. If the sandbox is assigned to this worker, it uses the disk.
  if (sandbox && sandbox->vm == owner.vm && HasLocalDisk(*sandbox))
    co_return sandbox->owner == registry_->owner();
  CO_TRY_ASSIGN(const std::optional<store::LostDisk> lost, co_await table_.Find(owner.vm));
  if (sandbox && lost && runtime_->HasDisk(owner.vm)) {
    if (damaged_.contains(owner.vm) && !Passed(damaged_.at(owner.vm))) co_return false;
    CO_TRY_ASSIGN(runtime::SnapshotRef into, co_await keys_->Unlock(owner.org, lost->manifest));
    const Result<runtime::Saved> saved = co_await runtime_->SaveDisk(
        owner.vm, std::move(into), {.shape = sandbox->spec.shape, .base = sandbox->base});
    if (!saved && !saved.error().Is(reason::kSnapshotDamaged)) co_return saved.error();
    if (!saved) {
      NoteDamage(owner, saved.error());
      co_return false;
    }
    const std::string name = SalvageName(lost->lost_at);
    CO_TRY(co_await table_.Replace(owner.vm, {SnapshotId::New(), owner.org, owner.sandbox, name,
                                              false, saved->manifest, saved->stored_bytes, Now()}));
    LogWarning("the newer disk of ", owner.sandbox.str(), " is now its checkpoint ", name);
  }
  co_await runtime_->Destroy(owner.vm, "");
  damaged_.erase(owner.vm);
  co_return true;
}

// Only an operator can restore the chunk, and each try may read most of the snapshot.
void Salvage::NoteDamage(const store::DiskOwner& owner, const Error& damage) {
  if (!damaged_.insert_or_assign(owner.vm, After(1h)).second) return;
  // The rest of the message is advice for a sandbox's own disk.
  const std::string cause = damage.message.substr(0, damage.message.find(';'));
  LogWarning("the newer disk of ", owner.sandbox.str(), " cannot be stored, as ", cause,
             "; restore it from a backup. The disk stays in state/vms/", owner.vm.str(),
             " and is tried every hour, until the sandbox is deleted");
}

Async<> Salvage::KeepVolumes() {
  runtime::VolumeDisks& disks = runtime_->volume_disks();
  CO_TRY_ASSIGN(const std::vector<runtime::OrphanedCopy> orphans, disks.ListOrphans());
  for (const runtime::OrphanedCopy& orphan : orphans) {
    CO_TRY_ASSIGN(std::optional<Volume> old, co_await volumes_.Locate(orphan.was));
    CO_TRY_ASSIGN(const std::optional<Volume> kept, co_await volumes_.Locate(orphan.becomes));
    if (old && !kept) CO_TRY(co_await KeepVolume(orphan, std::move(*old)));
    CO_TRY(disks.RemoveOrphan(orphan));
  }
  co_return Ok();
}

Async<> Salvage::KeepVolume(runtime::OrphanedCopy orphan, Volume old) {
  CO_TRY_ASSIGN(runtime::SnapshotRef into, co_await keys_->Unlock(old.org, ""));
  CO_TRY_ASSIGN(const runtime::Saved saved, co_await runtime_->volume_disks().StoreOrphan(
                                                orphan, std::move(into), old.size_mib));
  const std::string ending = '-' + SalvageName(Now());
  const std::string name = old.name.substr(0, kMaxVolumeNameBytes - ending.size()) + ending;
  CO_TRY(co_await volumes_.Add(
      {orphan.becomes, old.org, name, old.size_mib, Now(), saved.manifest, 1, 1}));
  LogWarning("the newer copy of the volume ", old.name, " is now the volume ", name);
  co_return Ok();
}

}  // namespace space::sandbox
