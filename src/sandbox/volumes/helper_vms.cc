// The part of Volumes for volumes with no running sandbox: the helper VMs that serve their files,
// and encrypting and unloading idle volumes.
#include "base/log.h"
#include "base/reasons.h"
#include "sandbox/volumes/volumes.h"

namespace space::sandbox {
namespace {

constexpr Duration kLinger = 10s;  // How long an unused helper is kept.
constexpr Duration kHelperPoll = 1s;
constexpr Duration kHelperRetryPause = 1min;
constexpr std::string_view kHasReaders = "it cannot change while it has readers";

}  // namespace

Async<VolumeFiles> Volumes::OpenFiles(OrgId org, std::string reference, bool to_write) {
  constexpr int kTries = 3;  // Its writer may be suspended or deleted at any step.
  CO_TRY_ASSIGN(const TrackedPtr tracked, co_await Lookup(org, reference));
  for (int tries = 1;; ++tries) {
    CO_TRY(co_await AwaitDeletions(tracked->volume.id));
    CO_TRY_ASSIGN(const auto others, co_await Elsewhere(tracked));
    if (!others.empty() && !others.front().mount.read_only) {
      co_return MakeError(ErrorKind::kUnavailable, "the volume ", tracked->volume.name,
                          " has just been attached on another worker; try again");
    }
    if (!others.empty() && to_write) co_return InUse(tracked->volume, others.front(), kHasReaders);
    CO_TRY_ASSIGN(Semaphore::Permit lock, co_await LockLatest(tracked));
    if (!others.empty()) co_return co_await UseHelper(tracked, Access::kRead);
    const std::vector<Holder> holders = HoldersOf(tracked->volume.id);
    if (holders.empty()) {
      const bool is_open = tracked->helper && tracked->helper->access == Access::kWrite;
      const bool writes = to_write || is_open || !tracked->volume.clean;
      Result<VolumeFiles> files =
          co_await UseHelper(tracked, writes ? Access::kWrite : Access::kRead);
      if (files || !files.error().Is(store::VolumeTable::kChanged)) co_return files;
      if (tries < kTries) continue;
      co_return MakeError(ErrorKind::kUnavailable, "the volume ", tracked->volume.name,
                          " keeps changing hands; try again");
    }
    const Holder& holder = holders.front();
    const Sandbox& sandbox = holder.entry->sandbox;
    if (holder.mount().read_only) {
      if (to_write) co_return InUse(tracked->volume, holder.attachment(), kHasReaders);
      co_return co_await UseHelper(tracked, Access::kRead);
    }
    if (!IsActive(*holder.entry)) {
      if (sandbox.state == SandboxState::kFailed || sandbox.state == SandboxState::kStopped)
        co_return co_await UseHelper(tracked, Access::kWrite);
      // Mounting the volume would change it and make the sandbox's saved memory stale.
      if (!to_write) co_return co_await UseHelper(tracked, Access::kCopy);
    }
    lock.reset();
    Result<guest_io::Guest> guest = co_await guests_->Open(org, sandbox.id, true);
    if (guest)
      co_return FilesOf(tracked, std::move(*guest), SlotOf(sandbox.spec.volumes, holder.index));
    const ErrorKind kind = guest.error().kind;
    if (kind != ErrorKind::kConflict && kind != ErrorKind::kNotFound) co_return guest.error();
    if (tries == kTries)
      co_return InUse(tracked->volume, holder.attachment(), "resume or delete that sandbox");
  }
}

Async<VolumeFiles> Volumes::UseHelper(TrackedPtr tracked, Access access) {
  if (tracked->helper && tracked->helper->access != access) CO_TRY(co_await EndHelper(tracked));
  // The helper may have died since its last use.
  if (tracked->helper && tracked->helper->users == 0 && !co_await MountInHelper(tracked))
    co_await DestroyHelper(tracked);
  if (!tracked->helper) {
    if (access == Access::kRead) CO_TRY(co_await PrepareToRead(tracked));
    CO_TRY(co_await StartHelper(tracked, access));
  }
  const std::shared_ptr<Helper> helper = tracked->helper;
  ++helper->users;
  const guest_io::InUse in_use([helper] {
    --helper->users;
    helper->last_used = After(0ms);
    helper->released.NotifyAll();
  });
  co_return FilesOf(tracked, guest_io::Guest(runtime_, helper->vm, 0, in_use), helper->slot());
}

Async<> Volumes::StartHelper(TrackedPtr tracked, Access access) {
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr base,
                runtime_->templates().Find(runtime::kBaseTemplate));
  const auto helper = std::make_shared<Helper>();
  helper->access = access;
  CO_TRY_ASSIGN(helper->reservation,
                co_await registry_->admission().Reserve(base->default_shape, 1));
  runtime::Drives drives;
  CO_TRY_ASSIGN(drives[helper->slot()], co_await OpenDisk(tracked, access));
  if (access == Access::kWrite) CO_TRY(co_await NoteWriter(tracked));
  CO_TRY_ASSIGN(const runtime::Started started,
                co_await runtime_->Start(base->name, nullptr, base->default_shape,
                                         {.sandbox = helper->name, .drives = std::move(drives)}));
  helper->vm = started.vm;
  tracked->helper = helper;
  opened_.NotifyAll();
  const Result<> mounted = co_await MountInHelper(tracked);
  if (!mounted) co_await DestroyHelper(tracked);
  co_return mounted;
}

Async<> Volumes::MountInHelper(TrackedPtr tracked) {
  const guest_io::Guest guest(runtime_, tracked->helper->vm);
  wire::MountVolumes request;
  request.mounts.push_back({tracked->helper->slot(), "", tracked->volume.size_mib * kMiB});
  CO_TRY(co_await guest.Call(request, kVolumeTimeout));
  co_return Ok();
}

// Waits for the transfers under way.
Async<> Volumes::EndHelper(TrackedPtr tracked) {
  const std::shared_ptr<Helper> helper = tracked->helper;
  for (const Deadline deadline = After(kVolumeTimeout); helper->users > 0;) {
    if (co_await helper->released.Wait(deadline)) continue;
    co_return MakeError(ErrorKind::kConflict, "a file of the volume ", tracked->volume.name,
                        " is still being transferred; try again")
        .Because(reason::kVolumeInUse);
  }
  bool clean = false;
  if (helper->access == Access::kWrite) {
    const guest_io::Guest guest(runtime_, helper->vm);
    const Result<wire::Done> flushed =
        co_await guest.Call(wire::FlushVolume{helper->slot(), true}, kVolumeTimeout);
    LogIfFailed(flushed, "flushing ", tracked->volume.id.str());
    clean = flushed.has_value();
  }
  co_await DestroyHelper(tracked);
  if (!clean) co_return Ok();
  co_return co_await NoteClean(tracked);
}

Task<> Volumes::DestroyHelper(TrackedPtr tracked) {
  const std::shared_ptr<Helper> helper = tracked->helper;
  if (!helper) co_return;
  co_await runtime_->Destroy(helper->vm, "was stopped");
  co_await runtime_->network().Disconnect(helper->name, helper->vm);
  helper->reservation.reset();
  tracked->helper.reset();
}

// A reader can neither format a new volume nor replay the journal of a writer that was cut off.
Async<> Volumes::Repair(TrackedPtr tracked) {
  if (tracked->volume.clean) co_return Ok();
  if (tracked->helper) CO_TRY(co_await EndHelper(tracked));
  CO_TRY(co_await StartHelper(tracked, Access::kWrite));
  CO_TRY(co_await EndHelper(tracked));
  if (tracked->volume.clean) co_return Ok();
  co_return MakeError(ErrorKind::kInternal, "the volume ", tracked->volume.name,
                      " could not be prepared for reading; the server's log says why");
}

// No VM may be writing. Afterwards the volume has no owner, and its working copy is only a cache.
Async<> Volumes::Store(TrackedPtr tracked) {
  Volume next = tracked->volume;
  const bool has_changes = next.generation != next.stored_generation;
  if (next.owner.empty()) co_return Ok();
  const int64_t changes = tracked->has_copy ? tracked->changes : tracked->stored_changes;
  Result<runtime::Saved> saved = runtime::Saved{next.manifest};
  if (has_changes && tracked->has_copy) {
    saved = co_await StoreDisk(next, {});
  } else if (has_changes) {
    ++next.generation;  // The working copy is lost, and saved memory may have cached it.
    next.clean = false;
  }
  Result<> kept = saved ? Ok() : saved.error();
  if (saved) {
    next.manifest = saved->manifest;
    next.stored_generation = next.generation;
    next.owner.clear();
    kept = co_await Save(tracked, std::move(next));
  }
  if (kept) tracked->stored_changes = changes;
  checkpoints_->CollectSoon(tracked->volume.org);
  co_return kept;
}

Async<> Volumes::StoreAndRemove(TrackedPtr tracked) {
  CO_TRY(co_await Store(tracked));
  CO_TRY(co_await disks().Remove(tracked->volume.id));
  tracked->has_copy = false;
  co_return Ok();
}

Task<> Volumes::UnloadIfIdle(TrackedPtr tracked) {
  const Result<Semaphore::Permit> lock = co_await Lock(tracked);
  Result<> outcome = Ok();
  if (lock && tracked->helper && tracked->helper->users == 0 &&
      Passed(tracked->helper->last_used + kLinger))
    outcome = co_await EndHelper(tracked);
  const auto is_active = [](const Holder& holder) { return IsActive(*holder.entry); };
  if (lock && outcome && !tracked->helper && tracked->IsOpen() &&
      std::ranges::none_of(HoldersOf(tracked->volume.id), is_active))
    outcome = co_await StoreAndRemove(tracked);
  LogIfFailed(outcome, "storing ", tracked->volume.id.str());
  // Another worker may own the volume by now.
  if (!outcome) std::ignore = co_await Reload(tracked);
  tracked->check_at = After(outcome ? 0ms : kHelperRetryPause);
}

Task<> Volumes::UnloadIdleVolumes() {
  for (;;) {
    std::set<VolumeId> active;
    for (const auto& [id, entry] : registry_->with_volumes()) {
      if (!IsActive(*entry)) continue;
      for (const VolumeMount& mount : entry->sandbox.spec.volumes) active.insert(mount.volume);
    }
    std::erase_if(volumes_, [this](const auto& each) {
      const TrackedPtr& tracked = each.second;
      return tracked.use_count() == 1 && !tracked->IsOpen() && HoldersOf(each.first).empty();
    });
    std::vector<TrackedPtr> due;
    bool any_open = false;
    for (const auto& [id, tracked] : volumes_) {
      if (!tracked->IsOpen()) continue;
      any_open = true;
      if (Passed(tracked->check_at) && (tracked->helper || !active.contains(id)))
        due.push_back(tracked);
    }
    for (const TrackedPtr& tracked : due) {
      tracked->check_at = kNever;
      tasks_.Spawn(UnloadIfIdle(tracked));
    }
    co_await opened_.Wait(After(any_open ? kHelperPoll : kHelperRetryPause));
  }
}

// All that a helper has acknowledged is in the working copy, which the next server stores.
Task<> Volumes::Close() {
  for (const auto& [id, tracked] : std::map(volumes_)) {
    const std::shared_ptr<Helper> helper = tracked->helper;
    if (!helper) continue;
    co_await runtime_->Destroy(helper->vm, "was stopped");
    co_await runtime_->network().Disconnect(helper->name, helper->vm);
  }
}

}  // namespace space::sandbox
