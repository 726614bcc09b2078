#include "sandbox/volumes/volumes.h"

#include "base/log.h"

namespace space::sandbox {
namespace {

// Storing or fetching a large volume takes long.
constexpr Duration kVolumeLockTimeout = 15min;

Error BeingAttached(const Volume& volume) {
  return MakeError(ErrorKind::kConflict, "the volume ", volume.name,
                   " is being attached to another sandbox")
      .Because(reason::kVolumeInUse);
}

}  // namespace

bool HasWritableVolume(const Sandbox& sandbox) {
  return std::ranges::count(sandbox.spec.volumes, false, &VolumeMount::read_only) > 0;
}

bool Volumes::IsActive(const Entry& entry) {
  const SandboxState state = entry.sandbox.state;
  return !entry.jobs.empty() || entry.rescue || entry.reservation || HoldsCapacity(state);
}

Error Volumes::NoSuchVolume(std::string_view reference) {
  return MakeError(ErrorKind::kNotFound, "no volume ", Quote(reference)).With("resource", "volume");
}

Error Volumes::InUse(const Volume& volume, const store::VolumeAttachment& by,
                     std::string_view remedy) {
  return MakeError(ErrorKind::kConflict, "the volume ", volume.name, " is attached ",
                   by.mount.read_only ? "read-only" : "read-write", " to ", by.sandbox.str(),
                   ", which is ", kSandboxStates(by.state), "; ", remedy)
      .Because(reason::kVolumeInUse);
}

Async<> Volumes::Load() {
  CO_TRY_ASSIGN(std::vector<Volume> stored, co_await table_.OfWorker(registry_->owner()));
  // Copies of volumes that this worker does not own may be stale. A VM that reads one has it open.
  std::set<VolumeId> owned;
  for (Volume& volume : stored) {
    if (volume.owner == registry_->owner()) owned.insert(volume.id);
    if (!volume.owner.empty() && !owned.contains(volume.id)) continue;
    const TrackedPtr tracked = volumes_[volume.id] = std::make_shared<Tracked>();
    tracked->volume = std::move(volume);
  }
  CO_TRY_ASSIGN(const std::set<VolumeId> present, co_await disks().Sweep(std::move(owned)));
  for (const VolumeId& id : present) {
    volumes_.at(id)->has_copy = true;
    CO_TRY(co_await disks().SetUnstored(id, true));
  }
  co_return Ok();
}

Result<Volumes::TrackedPtr> Volumes::Find(const VolumeId& id) const {
  if (const auto found = volumes_.find(id); found != volumes_.end()) return found->second;
  return NoSuchVolume(id.str());
}

std::vector<Volumes::Holder> Volumes::HoldersOf(const VolumeId& id) const {
  std::vector<Holder> holders;
  for (const auto& [sandbox, entry] : registry_->with_volumes()) {
    const std::vector<VolumeMount>& mounts = entry->sandbox.spec.volumes;
    for (size_t i = 0; i < mounts.size(); ++i) {
      if (mounts[i].volume == id) holders.push_back({entry, i});
    }
  }
  return holders;
}

// So that a volume can be used as soon as the deletion of its sandbox has been accepted.
Async<> Volumes::AwaitDeletions(VolumeId id) {
  const Deadline deadline = After(kVolumeTimeout);
  for (const Holder& holder : HoldersOf(id)) {
    const Sandbox& sandbox = holder.entry->sandbox;
    while (sandbox.state == SandboxState::kDeleting) {
      if (runtime_->IsHeld(sandbox.vm)) CO_TRY(runtime_->CheckDiskSpace());
      if (!co_await holder.entry->changed.Wait(deadline)) break;
    }
  }
  co_return Ok();
}

Async<Semaphore::Permit> Volumes::Lock(TrackedPtr tracked) {
  Semaphore::Permit lock = co_await tracked->lock.Acquire(After(kVolumeLockTimeout));
  if (tracked->deleted) co_return NoSuchVolume(tracked->volume.name);
  if (!lock)
    co_return MakeError(ErrorKind::kUnavailable, "the volume ", tracked->volume.name,
                        " is still busy; try again");
  co_return lock;
}

Async<> Volumes::Save(TrackedPtr tracked, Volume next) {
  const bool had_owner = !tracked->volume.owner.empty();
  if (!next.owner.empty()) CO_TRY(co_await disks().SetUnstored(next.id, true));
  CO_TRY(co_await table_.Replace(tracked->volume, next));
  tracked->volume = std::move(next);
  if (had_owner && tracked->volume.owner.empty())
    LogIfFailed(co_await disks().SetUnstored(tracked->volume.id, false), tracked->volume.id.str());
  co_return Ok();
}

Async<> Volumes::NoteClean(TrackedPtr tracked) {
  Volume next = tracked->volume;
  next.clean = true;
  return Save(std::move(tracked), std::move(next));
}

Async<> Volumes::NoteWriter(TrackedPtr tracked) {
  Volume next = tracked->volume;
  ++next.generation;
  next.clean = false;
  next.owner = registry_->owner();
  return Save(std::move(tracked), std::move(next));
}

Async<VolumeStatus> Volumes::Create(OrgId org, RequestId request, std::string name,
                                    uint32_t size_mib) {
  CO_TRY(CheckVolumeName(name));
  const Semaphore::Permit lock = co_await creating_.Acquire(kNever);
  const VolumeId id = VolumeId::FromUuid(request.uuid()).value_or(VolumeId::New());
  const Error taken = MakeError(ErrorKind::kConflict, "a volume named ", name, " exists already");
  // Look up by name only: between two lookups, another worker could serve this same request.
  Result<VolumeStatus> earlier = co_await Get(org, name);
  if (earlier && earlier->volume.id != id) co_return taken;
  if (earlier || earlier.error().kind != ErrorKind::kNotFound) co_return earlier;
  CO_TRY_ASSIGN(const std::vector<Volume> all, co_await table_.List(org, "", kMaxVolumes));
  if (std::ssize(all) >= kMaxVolumes) {
    co_return MakeError(ErrorKind::kExhausted, "the organisation has its limit of ", kMaxVolumes,
                        " volumes; delete some");
  }
  const Volume volume{id, org, name, size_mib, Now()};
  const Result<> added = co_await table_.Add(volume);
  // Another worker has been quicker, with this request or with the name.
  if (!added && added.error().kind == ErrorKind::kConflict && !added.error().HasReason()) {
    earlier = co_await Get(org, id.str());
    co_return earlier ? earlier : taken;
  }
  CO_TRY(added);
  co_return VolumeStatus{volume};
}

Async<VolumeStatus> Volumes::Get(OrgId org, std::string reference) {
  CO_TRY_ASSIGN(const std::optional<Volume> volume, co_await table_.Find(org, reference));
  if (!volume) co_return NoSuchVolume(reference);
  CO_TRY_ASSIGN(const std::vector<VolumeStatus> found, co_await StatusesOf(org, {*volume}));
  co_return found.front();
}

Async<std::vector<VolumeStatus>> Volumes::List(OrgId org, std::string after, size_t limit) {
  CO_TRY_ASSIGN(std::vector<Volume> stored, co_await table_.List(org, after, limit));
  co_return co_await StatusesOf(org, std::move(stored));
}

Async<> Volumes::Delete(OrgId org, std::string reference) {
  CO_TRY_ASSIGN(const TrackedPtr tracked, co_await Lookup(org, reference));
  const Volume& volume = tracked->volume;
  // On a full disk a deleted sandbox waits to flush. End it if this is its only writable volume.
  for (const Holder& holder : HoldersOf(volume.id)) {
    const Sandbox& sandbox = holder.entry->sandbox;
    if (sandbox.state == SandboxState::kDeleting && runtime_->IsHeld(sandbox.vm) &&
        std::ranges::all_of(sandbox.spec.volumes, [&](const VolumeMount& each) {
          return each.read_only || each.volume == volume.id;
        }))
      co_await runtime_->Stop(sandbox.vm, "was deleted");
  }
  CO_TRY(co_await AwaitDeletions(volume.id));
  CO_TRY_ASSIGN(const auto others, co_await Elsewhere(tracked));
  if (!others.empty()) co_return InUse(volume, others.front(), "delete that sandbox first");
  CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await Lock(tracked));
  if (const std::vector<Holder> holders = HoldersOf(volume.id); !holders.empty())
    co_return InUse(volume, holders.front().attachment(), "delete that sandbox first");
  if (tracked->claims > 0) co_return BeingAttached(volume);
  tracked->deleted = true;  // No claim may come in meanwhile.
  const Result<> removed = co_await table_.Remove(volume);
  tracked->deleted = removed.has_value();
  if (!removed && removed.error().kind == ErrorKind::kConflict) co_return BeingAttached(volume);
  CO_TRY(removed);
  volumes_.erase(volume.id);
  co_await DestroyHelper(tracked);
  LogIfFailed(co_await disks().Remove(volume.id), "removing ", volume.id.str());
  checkpoints_->CollectSoon(org);
  co_return Ok();
}

Async<VolumeClaim> Volumes::Claim(OrgId org, std::vector<VolumeMount>* mounts) {
  if (mounts->empty()) co_return VolumeClaim();
  CO_TRY(CheckMounts(mounts));
  std::vector<VolumeClaim> claims;
  for (VolumeMount& mount : *mounts) {
    CO_TRY_ASSIGN(const TrackedPtr tracked, co_await Lookup(org, mount.name));
    const Volume& volume = tracked->volume;
    if (std::ranges::count(*mounts, volume.id, &VolumeMount::volume) > 0) {
      co_return MakeError(ErrorKind::kSchema, "volumes: ", volume.name, " is given twice")
          .With("field", "volumes");
    }
    CO_TRY(co_await AwaitDeletions(volume.id));
    CO_TRY_ASSIGN(std::vector<store::VolumeAttachment> others, co_await Elsewhere(tracked));
    if (tracked->deleted) co_return NoSuchVolume(mount.name);
    for (const Holder& holder : HoldersOf(volume.id)) others.push_back(holder.attachment());
    for (const store::VolumeAttachment& other : others) {
      if (!mount.read_only || !other.mount.read_only)
        co_return InUse(volume, other, "a volume has one writer, or any number of readers");
    }
    if (tracked->claims > 0 && (tracked->claimed_to_write || !mount.read_only))
      co_return BeingAttached(volume);
    ++tracked->claims;
    tracked->claimed_to_write = !mount.read_only;
    claims.emplace_back([tracked] { --tracked->claims; });
    mount.volume = volume.id;
    mount.name = volume.name;
  }
  co_return VolumeClaim([claims] {});
}

std::vector<snapshot::MountedVolume> Volumes::Describe(const Sandbox& sandbox, bool last) const {
  const std::vector<VolumeMount>& mounts = sandbox.spec.volumes;
  std::vector<snapshot::MountedVolume> mounted;
  for (size_t i = 0; i < mounts.size(); ++i) {
    const TrackedPtr tracked = Find(mounts[i].volume).value_or(nullptr);
    mounted.push_back({SlotOf(mounts, i), mounts[i].volume.str(), mounts[i].path,
                       tracked && (last || mounts[i].read_only) ? tracked->volume.generation : 0});
  }
  return mounted;
}

Async<bool> Volumes::CanRestore(const Sandbox* sandbox, runtime::SnapshotRef from) {
  if (sandbox->spec.volumes.empty()) co_return true;
  CO_TRY_ASSIGN(const snapshot::Description saved,
                co_await runtime_->snapshots().Describe(std::move(from)));
  // Wait for any helper that is starting, as it changes the volume. None can start later.
  for (const VolumeMount& mount : std::vector(sandbox->spec.volumes)) {
    CO_TRY_ASSIGN(const TrackedPtr tracked, co_await Lookup(sandbox->org, mount.volume.str()));
    CO_TRY(co_await LockLatest(tracked));
  }
  co_return CanCarryOn(saved.volumes, Describe(*sandbox, true));
}

Async<runtime::Disk> Volumes::OpenDisk(TrackedPtr tracked, Access access) {
  // Unlock even if there is a working copy, so that a withdrawn key allows no new VM on it.
  CO_TRY_ASSIGN(runtime::SnapshotRef stored,
                co_await keys_->Unlock(tracked->volume.org, tracked->volume.manifest));
  if (access == Access::kCopy) co_return co_await disks().Copy(tracked->volume, std::move(stored));
  CO_TRY_ASSIGN(runtime::Disk disk, co_await disks().Open(tracked->volume, std::move(stored)));
  tracked->has_copy = true;
  opened_.NotifyAll();
  co_return disk;
}

Async<runtime::Saved> Volumes::StoreDisk(Volume volume, VmId writer) {
  CO_TRY_ASSIGN(runtime::SnapshotRef stored, co_await keys_->Unlock(volume.org, volume.manifest));
  co_return co_await disks().Store(std::move(volume), std::move(stored), std::move(writer));
}

Async<runtime::Drives> Volumes::Attach(const Sandbox* sandbox) {
  runtime::Drives drives;
  const std::vector<VolumeMount> mounts = sandbox->spec.volumes;
  for (size_t i = 0; i < mounts.size(); ++i) {
    const Access access = mounts[i].read_only ? Access::kRead : Access::kWrite;
    CO_TRY_ASSIGN(const TrackedPtr tracked, co_await Lookup(sandbox->org, mounts[i].volume.str()));
    CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await LockLatest(tracked));
    if (tracked->helper && (access != Access::kRead || tracked->helper->access != Access::kRead))
      CO_TRY(co_await EndHelper(tracked));
    if (access == Access::kRead) CO_TRY(co_await PrepareToRead(tracked));
    CO_TRY_ASSIGN(runtime::Disk disk, co_await OpenDisk(tracked, access));
    drives[SlotOf(mounts, i)] = std::move(disk);
  }
  co_return drives;
}

Async<> Volumes::BeginWriting(const Sandbox* sandbox) {
  for (const VolumeMount& mount : std::vector(sandbox->spec.volumes)) {
    if (mount.read_only) continue;
    CO_TRY_ASSIGN(const TrackedPtr tracked, Find(mount.volume));
    CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await Lock(tracked));
    CO_TRY(co_await NoteWriter(tracked));
  }
  co_return Ok();
}

Async<> Volumes::Mount(const Sandbox* sandbox, VmId vm) {
  const std::vector<VolumeMount>& mounts = sandbox->spec.volumes;
  if (mounts.empty() && !runtime_->HasSlots(vm)) co_return Ok();
  wire::MountVolumes request;
  for (size_t i = 0; i < mounts.size(); ++i) {
    CO_TRY_ASSIGN(const TrackedPtr tracked, Find(mounts[i].volume));
    request.mounts.push_back({SlotOf(mounts, i), mounts[i].path, tracked->volume.size_mib * kMiB});
  }
  const guest_io::Guest guest(runtime_, std::move(vm));
  CO_TRY(co_await guest.Call(request, kVolumeTimeout));
  co_return Ok();
}

Task<> Volumes::Flush(const Sandbox* sandbox, bool last) {
  const std::vector<VolumeMount> mounts = sandbox->spec.volumes;
  for (size_t i = 0; i < mounts.size() && !sandbox->vm.empty(); ++i) {
    if (mounts[i].read_only) continue;
    const guest_io::Guest guest(runtime_, sandbox->vm);
    const wire::FlushVolume request{SlotOf(mounts, i), last};
    Result<wire::Done> flushed = co_await guest.Call(request, kVolumeTimeout);
    // The connection is cut if the host's disk fills up meanwhile: see Runtime::Condemn.
    if (last && !flushed && flushed.error().kind == ErrorKind::kUnavailable)
      flushed = co_await guest.Call(request, kVolumeTimeout);
    if (!flushed && !flushed.error().Is(reason::kSandboxNotRunning))
      LogIfFailed(flushed, "flushing ", mounts[i].volume.str());
    if (!flushed && flushed.error().kind == ErrorKind::kGuest) co_return;
    const TrackedPtr tracked = Find(mounts[i].volume).value_or(nullptr);
    if (!flushed || !last || !tracked) continue;
    const Result<Semaphore::Permit> lock = co_await Lock(tracked);
    if (lock) LogIfFailed(co_await NoteClean(tracked), "closing ", mounts[i].volume.str());
  }
}

}  // namespace space::sandbox
