#include "vmm/disk_changes.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "vmm/vm_files.h"

namespace space::vmm {

Result<DiskChanges::Baseline> DiskChanges::MakeBaseline() const {
  TRY_ASSIGN(const Fd disk, OpenDisk(vm_->jail()));
  TRY_ASSIGN(Fd copy, jails_->MakeTemporaryFile());
  if (ioctl(copy.get(), FICLONE, disk.get()) != 0) return Baseline();
  Result<std::vector<Blocks>> blocks = ListBlocks(copy);
  return Baseline{std::move(copy), blocks ? std::optional(std::move(*blocks)) : std::nullopt};
}

// Closing the last descriptor of a large file takes a while.
Task<> DiskChanges::Replace(Baseline next) {
  Baseline old = std::exchange(baseline_, next.blocks ? std::move(next) : Baseline());
  if (old.file) co_await jails_->threads().Run([&] { return std::exchange(old, {}).file.get(); });
}

Task<> DiskChanges::StartAsSaved() {
  Result<Baseline> first = co_await jails_->threads().Run([this] { return MakeBaseline(); });
  if (first) co_await Replace(std::move(*first));
  if (baseline_.file || co_await vm_->WatchDisk()) unsaved_.emplace();
}

Async<DiskChanges::Found> DiskChanges::Find(uint64_t disk_bytes) {
  const std::optional<Ranges> earlier = std::exchange(unsaved_, std::nullopt);
  CO_TRY_ASSIGN(Baseline now, co_await jails_->threads().Run([this] { return MakeBaseline(); }));
  Found found;
  if (now.file) {
    CO_TRY_ASSIGN(found.reflink, Duplicate(now.file.get()));
  }
  std::optional<Ranges> latest;
  if (now.blocks) {
    if (baseline_.blocks) latest = Differences(*baseline_.blocks, *now.blocks);
  } else if (Result<Ranges> writes = co_await vm_->TakeDiskWrites(disk_bytes)) {
    found.from_vmm = earlier && earlier->empty();
    latest = std::move(*writes);
  } else {
    std::ignore = co_await vm_->WatchDisk();
  }
  co_await Replace(std::move(now));
  if (earlier && latest) found.unsaved = unsaved_ = Union(*earlier, *latest);
  co_return found;
}

// If nothing is being watched, the next Find has no `latest`, and so knows nothing either.
void DiskChanges::MarkSaved() { unsaved_.emplace(); }

Task<> DiskChanges::FreeSpace() { return Replace({}); }

}  // namespace space::vmm
