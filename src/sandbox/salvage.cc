#include "sandbox/salvage.h"

#include "base/files.h"
#include "base/log.h"
#include "sandbox/volumes/slots.h"

namespace space::sandbox {

Async<std::set<VmId>> Salvage::Find() {
  std::set<VmId> vms;
  if (registry_->owner().empty()) co_return vms;
  const Result<std::set<VmId>> present = worker_->ListVms();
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
    const Result<> kept = co_await KeepVolumes();
    LogIfFailed(kept, "storing the newer copy of a volume");
    if (kept && disks_.empty()) co_return;
  }
}

Async<bool> Salvage::KeepDisk(store::DiskOwner owner) {
  CO_TRY_ASSIGN(const auto sandbox, co_await registry_->Read(owner.org, owner.sandbox));
  // If it is given to this very worker, it carries on from the disk.
  if (sandbox && sandbox->vm == owner.vm && HasLocalDisk(*sandbox))
    co_return sandbox->owner == registry_->owner();
  CO_TRY_ASSIGN(const std::optional<Timestamp> lost_at, co_await table_.LostAt(owner.vm));
  if (sandbox && lost_at && worker_->HasDisk(owner.vm)) {
    CO_TRY_ASSIGN(std::string key, co_await keys_->Get(owner.org));
    CO_TRY_ASSIGN(
        const host::Saved saved,
        co_await worker_->SaveDisk(owner.vm, {owner.org.str(), std::move(key)},
                                   {.shape = sandbox->spec.shape, .base = sandbox->base}));
    const std::string name = SalvageName(*lost_at);
    CO_TRY(co_await table_.Replace(owner.vm, {SnapshotId::New(), owner.org, owner.sandbox, name,
                                              false, saved.manifest, saved.stored_bytes, Now()}));
    LogWarning("the newer disk of ", owner.sandbox.str(), " is now its checkpoint ", name);
  }
  co_await worker_->Destroy(owner.vm, "");
  co_return true;
}

Async<> Salvage::KeepVolumes() {
  if (!Exists(set_aside_)) co_return Ok();
  CO_TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(set_aside_));
  for (const std::string& name : names) {
    const std::vector<std::string_view> ids = Split(name, '.');
    const VolumeId next = VolumeId::Parse(ids.back()).value_or(VolumeId::New());
    CO_TRY_ASSIGN(std::optional<Volume> old,
                  co_await volumes_.Locate(VolumeId::Parse(ids.front()).value_or(VolumeId())));
    CO_TRY_ASSIGN(const std::optional<Volume> kept_already, co_await volumes_.Locate(next));
    if (old && !kept_already) {
      old->id = next;
      CO_TRY(co_await KeepVolume(JoinPath(set_aside_, name), std::move(*old)));
    }
    CO_TRY(RemoveTree(JoinPath(set_aside_, name)));
  }
  co_return Ok();
}

Async<> Salvage::KeepVolume(std::string path, Volume old) {
  CO_TRY_ASSIGN(std::string key, co_await keys_->Get(old.org));
  CO_TRY_ASSIGN(Fd file, Open(path, O_RDONLY));
  CO_TRY_ASSIGN(const Pages pages, DataPages(std::move(file), old.size_mib * kMiB));
  CO_TRY_ASSIGN(const host::Saved saved,
                co_await worker_->snapshot_io().StoreDisk({old.org.str(), std::move(key)}, &pages,
                                                          old.size_mib));
  const std::string ending = '-' + SalvageName(Now());
  const std::string name = old.name.substr(0, kMaxVolumeNameBytes - ending.size()) + ending;
  CO_TRY(co_await volumes_.Add({old.id, old.org, name, old.size_mib, Now(), saved.manifest, 1, 1}));
  LogWarning("the newer copy of the volume ", old.name, " is now the volume ", name);
  co_return Ok();
}

}  // namespace space::sandbox
