#include "vmm/disk_changes.h"

#include "vmm/reflinks.h"
#include "vmm/vm_files.h"

namespace space::vmm {

Async<Fd> DiskChanges::Reflink() {
  co_return co_await jails_->threads().Run([this]() -> Result<Fd> {
    TRY_ASSIGN(const Fd disk, OpenDisk(vm_->jail()));
    TRY_ASSIGN(Fd copy, jails_->MakeTemporaryFile());
    if (!vmm::Reflink(disk, copy)) copy.Reset();
    return copy;
  });
}

Task<> DiskChanges::StartAsSaved() {
  if (!vm_->disk_server()) {
    if (Result<Fd> first = co_await Reflink(); first && CanCompare(*first))
      baseline_ = std::move(*first);
  }
  if (baseline_ || co_await vm_->disk_tracker().WatchDisk()) unsaved_.emplace();
}

Async<DiskChanges::Found> DiskChanges::Find(uint64_t disk_bytes) {
  const std::optional<Ranges> earlier = std::exchange(unsaved_, std::nullopt);
  Fd before = std::exchange(baseline_, {});
  Found found;
  CO_TRY_ASSIGN(found.reflink, co_await Reflink());
  std::optional<Ranges> latest;
  DiskTracker& tracker = vm_->disk_tracker();
  // A comparison could count absent pages as changed, and they would then be saved as zeros.
  if (!vm_->disk_server() && CanCompare(found.reflink)) {
    Result<Ranges> changed = co_await jails_->threads().Run(
        [&] { return Compare(std::exchange(before, {}), found.reflink, disk_bytes); });
    if (changed) latest = std::move(*changed);
    CO_TRY_ASSIGN(baseline_, Duplicate(found.reflink.get()));
  } else if (Result<Ranges> writes = co_await tracker.TakeDiskWrites(disk_bytes)) {
    found.from_vmm = earlier && earlier->empty();
    latest = std::move(*writes);
  } else if (const Result<> watched = co_await tracker.WatchDisk();
             !watched && vm_->disk_server()) {
    co_return watched.error();  // The guest's writes may have failed too.
  }
  if (earlier && latest) found.unsaved = unsaved_ = Union(*earlier, *latest);
  co_return found;
}

// If nothing is being watched, the next Find has no `latest`, and so knows nothing either.
void DiskChanges::MarkSaved() { unsaved_.emplace(); }

// Closing the last descriptor of a large file takes a while.
Task<> DiskChanges::FreeSpace() {
  Fd old = std::exchange(baseline_, {});
  co_await jails_->threads().Run([&] { return std::exchange(old, {}).get(); });
}

}  // namespace space::vmm
