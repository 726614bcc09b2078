// The part of Volumes that is about volumes with no running sandbox: the helper VMs that serve
// their files, and putting them to rest.
#include "base/log.h"
#include "base/reasons.h"
#include "sandbox/volumes/volumes.h"

namespace space::sandbox {
namespace {

constexpr Duration kLinger = 10s;  // Of a helper that nobody uses.
constexpr Duration kHelperPoll = 1s;
constexpr Duration kHelperRetryPause = 1min;
constexpr std::string_view kHasReaders = "it cannot change while it has readers";

}  // namespace

Async<VolumeFiles> Volumes::OpenFiles(OrgId org, std::string reference, bool to_write) {
  constexpr int kFlushTries = 3;  // Its writer may be suspended or deleted at any step.
  CO_TRY_ASSIGN(const HeldPtr held, co_await Lookup(org, reference));
  for (int tries = 1;; ++tries) {
    co_await AwaitDeletions(held->volume.id);
    CO_TRY_ASSIGN(const auto others, co_await Elsewhere(held));
    if (!others.empty() && !others.front().mount.read_only) {
      co_return MakeError(ErrorKind::kUnavailable, "the volume ", held->volume.name,
                          " has just been attached on another worker; try again");
    }
    if (!others.empty() && to_write) co_return InUse(held->volume, others.front(), kHasReaders);
    CO_TRY_ASSIGN(Semaphore::Permit turn, co_await LockLatest(held));
    if (!others.empty()) co_return co_await UseHelper(held, Access::kRead);
    const std::vector<Holder> holders = HoldersOf(held->volume.id);
    if (holders.empty()) {
      const bool is_open = held->helper && held->helper->access == Access::kWrite;
      const bool writes = to_write || is_open || !held->volume.clean;
      Result<VolumeFiles> files = co_await UseHelper(held, writes ? Access::kWrite : Access::kRead);
      if (files || !files.error().Is(store::VolumeTable::kChanged)) co_return files;
      if (tries < kFlushTries) continue;
      co_return MakeError(ErrorKind::kUnavailable, "the volume ", held->volume.name,
                          " keeps changing hands; try again");
    }
    const Holder& holder = holders.front();
    const Sandbox& sandbox = holder.entry->sandbox;
    if (holder.mount().read_only) {
      if (to_write) co_return InUse(held->volume, holder.attachment(), kHasReaders);
      co_return co_await UseHelper(held, Access::kRead);
    }
    if (!IsActive(*holder.entry)) {
      if (sandbox.state == SandboxState::kFailed || sandbox.state == SandboxState::kStopped)
        co_return co_await UseHelper(held, Access::kWrite);
      // Its saved memory stays good only if not a byte changes, which mounting it would.
      if (!to_write) co_return co_await UseHelper(held, Access::kCopy);
    }
    turn.reset();
    Result<guest_io::Guest> guest = co_await guests_->Open(org, sandbox.id, true);
    if (guest)
      co_return FilesOf(held, std::move(*guest), SlotOf(sandbox.spec.volumes, holder.index));
    const ErrorKind kind = guest.error().kind;
    if (kind != ErrorKind::kConflict && kind != ErrorKind::kNotFound) co_return guest.error();
    if (tries == kFlushTries)
      co_return InUse(held->volume, holder.attachment(), "resume or delete that sandbox");
  }
}

Async<VolumeFiles> Volumes::UseHelper(HeldPtr held, Access access) {
  if (held->helper && held->helper->access != access) CO_TRY(co_await EndHelper(held));
  // It may have died.
  if (held->helper && held->helper->users == 0 && !co_await MountInHelper(held))
    co_await DestroyHelper(held);
  if (!held->helper) {
    if (access == Access::kRead) CO_TRY(co_await PrepareToRead(held));
    CO_TRY(co_await StartHelper(held, access));
  }
  const std::shared_ptr<Helper> helper = held->helper;
  ++helper->users;
  const guest_io::InUse in_use([helper] {
    --helper->users;
    helper->last_used = After(0ms);
    helper->released.NotifyAll();
  });
  co_return FilesOf(held, guest_io::Guest(runtime_, helper->vm, 0, in_use), helper->slot());
}

Async<> Volumes::StartHelper(HeldPtr held, Access access) {
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr base,
                runtime_->templates().Find(runtime::kBaseTemplate));
  const auto helper = std::make_shared<Helper>();
  helper->access = access;
  CO_TRY_ASSIGN(helper->room, co_await registry_->admission().Reserve(base->default_shape, 1));
  runtime::Drives drives;
  CO_TRY_ASSIGN(drives[helper->slot()], co_await OpenDisk(held, access));
  if (access == Access::kWrite) CO_TRY(co_await NoteWriter(held));
  CO_TRY_ASSIGN(const runtime::Started started,
                co_await runtime_->Start(base->name, nullptr, base->default_shape,
                                         {.sandbox = helper->name, .drives = std::move(drives)}));
  helper->vm = started.vm;
  held->helper = helper;
  opened_.NotifyAll();
  const Result<> mounted = co_await MountInHelper(held);
  if (!mounted) co_await DestroyHelper(held);
  co_return mounted;
}

Async<> Volumes::MountInHelper(HeldPtr held) {
  const guest_io::Guest guest(runtime_, held->helper->vm);
  wire::MountVolumes request;
  request.mounts.push_back({held->helper->slot(), "", held->volume.size_mib * kMiB});
  CO_TRY(co_await guest.Call(request, kVolumeTimeout));
  co_return Ok();
}

// Waits for the transfers under way.
Async<> Volumes::EndHelper(HeldPtr held) {
  const std::shared_ptr<Helper> helper = held->helper;
  for (const Deadline deadline = After(kVolumeTimeout); helper->users > 0;) {
    if (co_await helper->released.Wait(deadline)) continue;
    co_return MakeError(ErrorKind::kConflict, "a file of the volume ", held->volume.name,
                        " is still being transferred; try again")
        .Because(reason::kVolumeInUse);
  }
  bool clean = false;
  if (helper->access == Access::kWrite) {
    const guest_io::Guest guest(runtime_, helper->vm);
    const Result<wire::Done> flushed =
        co_await guest.Call(wire::FlushVolume{helper->slot(), true}, kVolumeTimeout);
    LogIfFailed(flushed, "flushing ", held->volume.id.str());
    clean = flushed.has_value();
  }
  co_await DestroyHelper(held);
  if (!clean) co_return Ok();
  co_return co_await NoteClean(held);
}

Task<> Volumes::DestroyHelper(HeldPtr held) {
  const std::shared_ptr<Helper> helper = held->helper;
  if (!helper) co_return;
  co_await runtime_->Destroy(helper->vm, "was stopped");
  co_await runtime_->network().Disconnect(helper->name, helper->vm);
  helper->room.reset();
  held->helper.reset();
}

// A reader can neither format a new volume nor replay the journal of a writer that was cut off.
Async<> Volumes::Repair(HeldPtr held) {
  if (held->volume.clean) co_return Ok();
  if (held->helper) CO_TRY(co_await EndHelper(held));
  CO_TRY(co_await StartHelper(held, Access::kWrite));
  CO_TRY(co_await EndHelper(held));
  if (held->volume.clean) co_return Ok();
  co_return MakeError(ErrorKind::kInternal, "the volume ", held->volume.name,
                      " could not be prepared for reading; the server's log says why");
}

// No VM may be writing to it. Afterwards it has no owner, and its working copy is only a copy.
Async<> Volumes::Store(HeldPtr held) {
  Volume next = held->volume;
  const bool has_changes = next.generation != next.stored_generation;
  if (next.owner.empty()) co_return Ok();
  const int64_t changes = held->has_copy ? held->changes : held->stored_changes;
  Result<runtime::Saved> saved = runtime::Saved{next.manifest};
  if (has_changes && held->has_copy) {
    saved = co_await StoreDisk(next, {});
  } else if (has_changes) {
    ++next.generation;  // The working copy is lost, and saved memory may know it.
    next.clean = false;
  }
  Result<> kept = saved ? Ok() : saved.error();
  if (saved) {
    next.manifest = saved->manifest;
    next.stored_generation = next.generation;
    next.owner.clear();
    kept = co_await Save(held, std::move(next));
  }
  if (kept) held->stored_changes = changes;
  checkpoints_->CollectSoon(held->volume.org);
  co_return kept;
}

Async<> Volumes::StoreAndRemove(HeldPtr held) {
  CO_TRY(co_await Store(held));
  CO_TRY(co_await disks().Remove(held->volume.id));
  held->has_copy = false;
  co_return Ok();
}

Task<> Volumes::Tend(HeldPtr held) {
  const Result<Semaphore::Permit> turn = co_await Lock(held);
  Result<> outcome = Ok();
  if (turn && held->helper && held->helper->users == 0 && Passed(held->helper->last_used + kLinger))
    outcome = co_await EndHelper(held);
  const auto is_active = [](const Holder& holder) { return IsActive(*holder.entry); };
  if (turn && outcome && !held->helper && held->IsOpen() &&
      std::ranges::none_of(HoldersOf(held->volume.id), is_active))
    outcome = co_await StoreAndRemove(held);
  LogIfFailed(outcome, "storing ", held->volume.id.str());
  // It may be another's by now.
  if (!outcome) std::ignore = co_await Reload(held);
  held->tend_at = After(outcome ? 0ms : kHelperRetryPause);
}

Task<> Volumes::Keep() {
  for (;;) {
    std::set<VolumeId> active;
    for (const auto& [id, entry] : registry_->with_volumes()) {
      if (!IsActive(*entry)) continue;
      for (const VolumeMount& mount : entry->sandbox.spec.volumes) active.insert(mount.volume);
    }
    std::erase_if(volumes_, [this](const auto& each) {
      const HeldPtr& held = each.second;
      return held.use_count() == 1 && !held->IsOpen() && HoldersOf(each.first).empty();
    });
    std::vector<HeldPtr> due;
    bool any_open = false;
    for (const auto& [id, held] : volumes_) {
      if (!held->IsOpen()) continue;
      any_open = true;
      if (Passed(held->tend_at) && (held->helper || !active.contains(id))) due.push_back(held);
    }
    for (const HeldPtr& held : due) {
      held->tend_at = kNever;
      tasks_.Spawn(Tend(held));
    }
    co_await opened_.Wait(After(any_open ? kHelperPoll : kHelperRetryPause));
  }
}

// All that a helper has acknowledged is in the working copy, which the next server stores.
Task<> Volumes::Close() {
  for (const auto& [id, held] : std::map(volumes_)) {
    const std::shared_ptr<Helper> helper = held->helper;
    if (!helper) continue;
    co_await runtime_->Destroy(helper->vm, "was stopped");
    co_await runtime_->network().Disconnect(helper->name, helper->vm);
  }
}

}  // namespace space::sandbox
