// The part of Volumes that is about which worker owns a volume, and what others can see of it.
#include "base/log.h"
#include "sandbox/volumes/volumes.h"

namespace space::sandbox {
namespace {

using store::VolumeAttachment;
using store::VolumeTable;

constexpr int kHandOverTries = 5;
constexpr Duration kHandOverPoll = 200ms;

}  // namespace

size_t Volumes::Owned() const {
  return std::ranges::count_if(volumes_,
                               [](const auto& each) { return !each.second->volume.owner.empty(); });
}

Async<Volumes::TrackedPtr> Volumes::Lookup(OrgId org, std::string reference) {
  CO_TRY_ASSIGN(std::optional<Volume> volume, co_await table_.Find(org, reference));
  if (!volume) co_return NoSuchVolume(reference);
  TrackedPtr& tracked = volumes_[volume->id];
  if (!tracked) {
    tracked = std::make_shared<Tracked>();
    tracked->volume = std::move(*volume);
    tracked->volume.owner.clear();  // Only Reload and Save make it ours.
  }
  co_return tracked;
}

Async<std::vector<VolumeStatus>> Volumes::StatusesOf(OrgId org, std::vector<Volume> volumes) {
  CO_TRY_ASSIGN(
      const std::vector<VolumeAttachment> attachments,
      co_await table_.Attachments(org, volumes.size() == 1 ? volumes.front().id : VolumeId()));
  std::multimap<VolumeId, const VolumeAttachment*> by_volume;
  for (const VolumeAttachment& each : attachments) by_volume.emplace(each.mount.volume, &each);
  std::vector<VolumeStatus> statuses;
  for (const Volume& volume : volumes) {
    const auto here = volumes_.find(volume.id);
    VolumeStatus& status = statuses.emplace_back(VolumeStatus{
        volume, volume.owner.empty() && (here == volumes_.end() || !here->second->IsOpen())});
    for (auto [each, end] = by_volume.equal_range(volume.id); each != end; ++each) {
      const VolumeAttachment& by = *each->second;
      status.attachments.push_back(by);
      if (HoldsCapacity(by.state)) status.at_rest = false;
    }
  }
  co_return statuses;
}

Async<std::vector<VolumeAttachment>> Volumes::Elsewhere(TrackedPtr tracked) {
  for (const Deadline deadline = After(kVolumeTimeout);; co_await Sleep(kHandOverPoll)) {
    CO_TRY_ASSIGN(std::vector<VolumeAttachment> others,
                  co_await table_.Attachments(tracked->volume.org, tracked->volume.id));
    std::erase_if(others, [this](const auto& each) { return each.worker == registry_->owner(); });
    if (Passed(deadline) ||
        std::ranges::count(others, SandboxState::kDeleting, &VolumeAttachment::state) == 0)
      co_return others;
  }
}

Async<std::string> Volumes::Reload(TrackedPtr tracked) {
  const Semaphore::Permit storing = co_await tracked->storing.Acquire(kNever);
  const VolumeId id = tracked->volume.id;
  CO_TRY_ASSIGN(std::optional<Volume> now, co_await table_.Locate(id));
  const std::string owner = now ? now->owner : "";
  const bool is_ours = owner == registry_->owner();
  const bool copy_holds =
      is_ours || (now && owner.empty() && now->generation == tracked->volume.generation);
  if (!copy_holds) {
    // A writing helper is not flushed, because its writes could never be stored.
    if (tracked->helper && tracked->helper->access != Access::kWrite)
      std::ignore = co_await EndHelper(tracked);
    co_await DestroyHelper(tracked);
    if (tracked->has_copy) CO_TRY(co_await disks().Discard(id));
    tracked->has_copy = false;
  }
  if (!now) {
    tracked->deleted = true;
    volumes_.erase(id);
    co_return NoSuchVolume(tracked->volume.name);
  }
  tracked->volume = std::move(*now);
  if (is_ours) {
    opened_.NotifyAll();
    co_return std::string();
  }
  tracked->volume.owner.clear();
  co_return owner;
}

Async<> Volumes::CatchUp(TrackedPtr tracked) {
  for (int tries = 0; tries < kHandOverTries; ++tries) {
    CO_TRY_ASSIGN(const std::string owner, co_await Reload(tracked));
    if (owner.empty()) co_return Ok();
    if (cluster_ == nullptr) break;
    const Result<> released = co_await cluster_->AskToRelease(owner, tracked->volume.id);
    if (!released) co_return released.error().In("fetching the volume " + tracked->volume.name);
  }
  co_return MakeError(ErrorKind::kUnavailable, "the volume ", tracked->volume.name,
                      " keeps changing hands; try again");
}

Async<Semaphore::Permit> Volumes::LockLatest(TrackedPtr tracked) {
  CO_TRY_ASSIGN(Semaphore::Permit lock, co_await Lock(tracked));
  CO_TRY(co_await CatchUp(tracked));
  co_return lock;
}

// In a cluster, readers use the stored state, so that none depends on another reader's worker.
Async<> Volumes::PrepareToRead(TrackedPtr tracked) {
  if (cluster_ == nullptr) co_return co_await Repair(tracked);
  for (int tries = 1;; ++tries) {
    const Result<> repaired = co_await Repair(tracked);
    if (repaired) co_return co_await Store(tracked);
    // Readers on two workers may both have set out to repair it.
    if (tries == kHandOverTries || !repaired.error().Is(VolumeTable::kChanged)) co_return repaired;
    CO_TRY(co_await CatchUp(tracked));
  }
}

Async<> Volumes::Release(VolumeId id) {
  CO_TRY_ASSIGN(const std::optional<Volume> volume, co_await table_.Locate(id));
  if (!volume || volume->owner != registry_->owner()) co_return Ok();
  CO_TRY_ASSIGN(const TrackedPtr tracked, co_await Lookup(volume->org, id.str()));
  CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await Lock(tracked));
  CO_TRY(co_await Reload(tracked));
  if (tracked->volume.owner.empty()) co_return Ok();
  for (const Holder& holder : HoldersOf(id)) {
    if (!holder.mount().read_only && IsActive(*holder.entry))
      co_return InUse(tracked->volume, holder.attachment(), "try again")
          .As(ErrorKind::kUnavailable);
  }
  if (tracked->helper) CO_TRY(co_await EndHelper(tracked));
  co_return co_await Store(tracked);
}

Async<> Volumes::StoreInUse(TrackedPtr tracked, VmId writer) {
  if (tracked->volume.owner.empty()) co_return NoSuchVolume(tracked->volume.name);
  const int64_t changes = tracked->changes;
  Volume next = tracked->volume;
  CO_TRY_ASSIGN(const runtime::Saved saved, co_await StoreDisk(next, std::move(writer)));
  next.manifest = saved.manifest;
  CO_TRY(co_await Save(tracked, std::move(next)));
  tracked->stored_changes = changes;
  co_return Ok();
}

VolumeFiles Volumes::FilesOf(TrackedPtr tracked, guest_io::Guest guest, uint32_t slot) {
  VolumeFiles::Commit commit;
  if (cluster_ != nullptr)
    commit = std::bind_front(&Volumes::Commit, this, std::move(tracked), guest.vm());
  return {std::move(guest), slot, std::move(commit)};
}

Async<> Volumes::Commit(TrackedPtr tracked, VmId writer) {
  const int64_t change = ++tracked->changes;
  Semaphore::Permit lock;
  // With a helper, the lock's holder may be waiting for this very request, and saves nothing yet.
  if (!tracked->helper) {
    CO_TRY_ASSIGN(lock, co_await Lock(tracked));
  }
  const Semaphore::Permit storing = co_await tracked->storing.Acquire(kNever);
  if (tracked->stored_changes >= change) co_return Ok();
  const Result<> stored = co_await StoreInUse(tracked, std::move(writer));
  if (stored) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable, "the change is made, but could yet be lost with ",
                      "its worker; make it again: ", stored.error().message);
}

Async<> Volumes::Upload(const Sandbox* sandbox, bool stopped) {
  if (cluster_ == nullptr || !HasVm(sandbox->state)) co_return Ok();
  const VmId vm = sandbox->vm;
  for (const VolumeMount& mount : std::vector(sandbox->spec.volumes)) {
    if (mount.read_only) continue;
    CO_TRY_ASSIGN(const TrackedPtr tracked, Find(mount.volume));
    CO_TRY_ASSIGN(const Semaphore::Permit lock, co_await Lock(tracked));
    const Semaphore::Permit storing = co_await tracked->storing.Acquire(kNever);
    CO_TRY(co_await StoreInUse(tracked, stopped ? VmId() : vm));
  }
  co_return Ok();
}

Task<> Volumes::Disown(const Sandbox* sandbox, bool uploaded) {
  if (cluster_ == nullptr) co_return;
  for (const VolumeMount& mount : std::vector(sandbox->spec.volumes)) {
    const TrackedPtr tracked = Find(mount.volume).value_or(nullptr);
    if (mount.read_only || !tracked) continue;
    const Result<Semaphore::Permit> lock = co_await Lock(tracked);
    if (!lock || tracked->helper || tracked->volume.owner.empty()) continue;
    Volume next = tracked->volume;
    next.stored_generation = next.generation;
    next.owner.clear();
    LogIfFailed(co_await (uploaded ? Save(tracked, std::move(next)) : Store(tracked)), "storing ",
                mount.volume.str());
  }
}

}  // namespace space::sandbox
