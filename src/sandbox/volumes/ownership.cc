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

Async<Volumes::HeldPtr> Volumes::Lookup(OrgId org, std::string reference) {
  CO_TRY_ASSIGN(std::optional<Volume> volume, co_await table_.Find(org, reference));
  if (!volume) co_return NoSuchVolume(reference);
  HeldPtr& held = volumes_[volume->id];
  if (!held) {
    held = std::make_shared<Held>();
    held->volume = std::move(*volume);
    held->volume.owner.clear();  // Only Reload and Save make it ours.
  }
  co_return held;
}

Async<std::vector<VolumeStatus>> Volumes::StatusesOf(OrgId org, std::vector<Volume> volumes) {
  CO_TRY_ASSIGN(
      const std::vector<VolumeAttachment> attachments,
      co_await table_.Attachments(org, volumes.size() == 1 ? volumes.front().id : VolumeId()));
  std::multimap<VolumeId, const VolumeAttachment*> by_volume;
  for (const VolumeAttachment& each : attachments) by_volume.emplace(each.mount.volume, &each);
  std::vector<VolumeStatus> statuses;
  statuses.reserve(volumes.size());
  for (const Volume& volume : volumes) {
    const auto here = volumes_.find(volume.id);
    VolumeStatus& status = statuses.emplace_back(VolumeStatus{
        volume, volume.owner.empty() && (here == volumes_.end() || !here->second->IsOpen())});
    for (auto [each, end] = by_volume.equal_range(volume.id); each != end; ++each) {
      const VolumeAttachment& by = *each->second;
      status.attachments.push_back({by.sandbox, by.mount.path, by.mount.read_only});
      if (HoldsCapacity(by.state)) status.at_rest = false;
    }
  }
  co_return statuses;
}

Async<std::vector<VolumeAttachment>> Volumes::Elsewhere(HeldPtr held) {
  for (const Deadline deadline = After(kVolumeTimeout);; co_await Sleep(kHandOverPoll)) {
    CO_TRY_ASSIGN(std::vector<VolumeAttachment> others,
                  co_await table_.Attachments(held->volume.org, held->volume.id));
    std::erase_if(others, [this](const auto& each) { return each.worker == registry_->owner(); });
    if (Passed(deadline) ||
        std::ranges::count(others, SandboxState::kDeleting, &VolumeAttachment::state) == 0)
      co_return others;
  }
}

Async<std::string> Volumes::Reload(HeldPtr held) {
  const Semaphore::Permit storing = co_await held->storing.Acquire(kNever);
  const VolumeId id = held->volume.id;
  CO_TRY_ASSIGN(std::optional<Volume> now, co_await table_.Locate(id));
  const std::string owner = now ? now->owner : "";
  const bool is_ours = owner == registry_->owner();
  const bool copy_holds =
      is_ours || (now && owner.empty() && now->generation == held->volume.generation);
  if (!copy_holds) {
    // What a writer goes on to do could never be stored.
    if (held->helper && held->helper->access != Access::kWrite)
      std::ignore = co_await EndHelper(held);
    co_await DestroyHelper(held);
    if (held->has_copy) CO_TRY(co_await disks().Discard(id));
    held->has_copy = false;
  }
  if (!now) {
    held->deleted = true;
    volumes_.erase(id);
    co_return NoSuchVolume(held->volume.name);
  }
  held->volume = std::move(*now);
  if (is_ours) {
    opened_.NotifyAll();
    co_return std::string();
  }
  held->volume.owner.clear();
  co_return owner;
}

Async<> Volumes::CatchUp(HeldPtr held) {
  for (int tries = 0; tries < kHandOverTries; ++tries) {
    CO_TRY_ASSIGN(const std::string owner, co_await Reload(held));
    if (owner.empty()) co_return Ok();
    if (cluster_ == nullptr) break;
    const Result<> released = co_await cluster_->AskToRelease(owner, held->volume.id);
    if (!released) co_return released.error().In("fetching the volume " + held->volume.name);
  }
  co_return MakeError(ErrorKind::kUnavailable, "the volume ", held->volume.name,
                      " keeps changing hands; try again");
}

Async<Semaphore::Permit> Volumes::LockLatest(HeldPtr held) {
  CO_TRY_ASSIGN(Semaphore::Permit turn, co_await Lock(held));
  CO_TRY(co_await CatchUp(held));
  co_return turn;
}

// Readers have what is stored, so that none depends on another's worker.
Async<> Volumes::PrepareToRead(HeldPtr held) {
  if (cluster_ == nullptr) co_return co_await Repair(held);
  for (int tries = 1;; ++tries) {
    const Result<> repaired = co_await Repair(held);
    if (repaired) co_return co_await Store(held);
    // Readers on two workers may both have set out to repair it.
    if (tries == kHandOverTries || !repaired.error().Is(VolumeTable::kChanged)) co_return repaired;
    CO_TRY(co_await CatchUp(held));
  }
}

Async<> Volumes::Release(VolumeId id) {
  CO_TRY_ASSIGN(const std::optional<Volume> volume, co_await table_.Locate(id));
  if (!volume || volume->owner != registry_->owner()) co_return Ok();
  CO_TRY_ASSIGN(const HeldPtr held, co_await Lookup(volume->org, id.str()));
  CO_TRY_ASSIGN(const Semaphore::Permit turn, co_await Lock(held));
  CO_TRY(co_await Reload(held));
  if (held->volume.owner.empty()) co_return Ok();
  for (const Holder& holder : HoldersOf(id)) {
    if (!holder.mount().read_only && IsActive(*holder.entry))
      co_return InUse(held->volume, holder.attachment(), "try again").As(ErrorKind::kUnavailable);
  }
  if (held->helper) CO_TRY(co_await EndHelper(held));
  co_return co_await Store(held);
}

Async<> Volumes::StoreInUse(HeldPtr held, VmId writer) {
  if (held->volume.owner.empty()) co_return NoSuchVolume(held->volume.name);
  const int64_t changes = held->changes;
  Volume next = held->volume;
  CO_TRY_ASSIGN(const runtime::Saved saved, co_await StoreDisk(next, std::move(writer)));
  next.manifest = saved.manifest;
  CO_TRY(co_await Save(held, std::move(next)));
  held->stored_changes = changes;
  co_return Ok();
}

VolumeFiles Volumes::FilesOf(HeldPtr held, guest_io::Guest guest, uint32_t slot) {
  VolumeFiles::Commit commit;
  if (cluster_ != nullptr)
    commit = std::bind_front(&Volumes::Commit, this, std::move(held), guest.vm());
  return {std::move(guest), slot, std::move(commit)};
}

Async<> Volumes::Commit(HeldPtr held, VmId writer) {
  const int64_t change = ++held->changes;
  Semaphore::Permit turn;
  // Whoever has the turn may be waiting for a helper's users, and saves nothing until they go.
  if (!held->helper) {
    CO_TRY_ASSIGN(turn, co_await Lock(held));
  }
  const Semaphore::Permit storing = co_await held->storing.Acquire(kNever);
  if (held->stored_changes >= change) co_return Ok();
  const Result<> stored = co_await StoreInUse(held, std::move(writer));
  if (stored) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable, "the change is made, but could yet be lost with ",
                      "its worker; make it again: ", stored.error().message);
}

Async<> Volumes::Upload(const Sandbox* sandbox, bool stopped) {
  if (cluster_ == nullptr || !HasVm(sandbox->state)) co_return Ok();
  const VmId vm = sandbox->vm;
  for (const VolumeMount& mount : std::vector(sandbox->spec.volumes)) {
    if (mount.read_only) continue;
    CO_TRY_ASSIGN(const HeldPtr held, Find(mount.volume));
    CO_TRY_ASSIGN(const Semaphore::Permit turn, co_await Lock(held));
    const Semaphore::Permit storing = co_await held->storing.Acquire(kNever);
    CO_TRY(co_await StoreInUse(held, stopped ? VmId() : vm));
  }
  co_return Ok();
}

Task<> Volumes::Disown(const Sandbox* sandbox, bool uploaded) {
  if (cluster_ == nullptr) co_return;
  for (const VolumeMount& mount : std::vector(sandbox->spec.volumes)) {
    const HeldPtr held = Find(mount.volume).value_or(nullptr);
    if (mount.read_only || !held) continue;
    const Result<Semaphore::Permit> turn = co_await Lock(held);
    if (!turn || held->helper || held->volume.owner.empty()) continue;
    Volume next = held->volume;
    next.stored_generation = next.generation;
    next.owner.clear();
    LogIfFailed(co_await (uploaded ? Save(held, std::move(next)) : Store(held)), "storing ",
                mount.volume.str());
  }
}

}  // namespace space::sandbox
