#include "host/volume_disks.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "vmm/vm_files.h"

namespace space::host {

Async<std::set<VolumeId>> VolumeDisks::Sweep(std::set<VolumeId> owned) {
  co_return co_await threads_.Run([&]() -> Result<std::set<VolumeId>> {
    TRY(MakeDirectories(directory_, 0700));
    TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(directory_));
    std::set<VolumeId> present;
    for (const std::string& name : names) {
      const std::optional<VolumeId> id = VolumeId::Parse(name);
      if (id && owned.contains(*id)) {
        present.insert(*id);
      } else {
        TRY(DiscardFile(name));
      }
    }
    return present;
  });
}

Async<runtime::Disk> VolumeDisks::Copy(Volume volume, runtime::SnapshotRef stored) {
  CO_TRY_ASSIGN(Fd copy, space::Open(directory_, O_RDWR | O_TMPFILE));
  if (const std::string path = PathOf(volume.id); Exists(path)) {
    CO_TRY_ASSIGN(const Fd working, space::Open(path, O_RDONLY));
    struct stat status{};
    CO_TRY(CheckSystem(fstat(working.get(), &status), "examining a volume"));
    CO_TRY(jails_->CheckSpace(status.st_blocks * S_BLKSIZE, "copying the volume"));
    CO_TRY(co_await threads_.Run([&] { return CopySparse(working.get(), copy.get()); }));
  } else if (!stored.manifest.empty()) {
    CO_TRY(co_await snapshots_->ReadDisk(std::move(stored), copy.get()));
  } else {
    CO_TRY_ASSIGN(const runtime::TemplateSpecPtr base, templates_->Find(runtime::kBaseTemplate));
    CO_TRY(co_await vmm::CopyOf(&threads_, base->image->blank_disk)({copy.get()}));
  }
  CO_TRY(vmm::Resize(copy, volume.size_mib * kMiB, "a volume"));
  co_return std::make_shared<const Fd>(std::move(copy));
}

Async<runtime::Disk> VolumeDisks::Open(Volume volume, runtime::SnapshotRef stored) {
  const std::string path = PathOf(volume.id);
  if (!Exists(path)) {
    CO_TRY_ASSIGN(const runtime::Disk copy, co_await Copy(volume, std::move(stored)));
    // Name the file only once all of it would survive a power cut.
    CO_TRY(co_await threads_.Run([&]() -> Result<> {
      TRY(CheckSystem(fsync(copy->get()), "flushing a volume"));
      TRY(CheckSystem(linkat(AT_FDCWD, DescriptorPath(copy->get()).c_str(), AT_FDCWD, path.c_str(),
                             AT_SYMLINK_FOLLOW),
                      "naming a volume"));
      TRY_ASSIGN(const Fd directory, space::Open(directory_, O_RDONLY | O_DIRECTORY));
      return CheckSystem(fsync(directory.get()), "flushing ", directory_);
    }));
  }
  CO_TRY_ASSIGN(Fd working, space::Open(path, O_RDONLY));
  co_return std::make_shared<const Fd>(std::move(working));
}

Async<> VolumeDisks::CopyInto(Volume volume, runtime::Disk* copy) {
  if (!Exists(PathOf(volume.id)))
    co_return MakeError(ErrorKind::kInternal, "the volume ", volume.name, " has no working copy");
  CO_TRY_ASSIGN(*copy, co_await Copy(std::move(volume), {}));
  co_return Ok();
}

Async<runtime::Saved> VolumeDisks::Store(Volume volume, runtime::SnapshotRef stored, VmId writer) {
  runtime::Disk copy;
  if (!writer.empty()) {
    if (!vms_->contains(writer)) co_return runtime::NotRunning("is no longer running");
    const std::shared_ptr<LiveVm> live = vms_->at(writer);
    const Semaphore::Permit lock = co_await live->lock.Acquire(kNever);
    CO_TRY(co_await live->WhileStill([&] { return CopyInto(volume, &copy); }));
  }
  CO_TRY_ASSIGN(Fd file, copy ? Duplicate(copy->get()) : space::Open(PathOf(volume.id), O_RDONLY));
  co_return co_await StoreFile(std::move(file), std::move(stored), volume.size_mib);
}

Async<runtime::Saved> VolumeDisks::StoreFile(Fd file, runtime::SnapshotRef previous,
                                             uint32_t size_mib) {
  CO_TRY_ASSIGN(const Pages pages,
                co_await threads_.Run([&] { return DataPages(std::move(file), size_mib * kMiB); }));
  co_return co_await snapshots_->StoreDisk(std::move(previous), &pages, size_mib);
}

Async<> VolumeDisks::Remove(VolumeId id) {
  CO_TRY(co_await threads_.Run([&] { return RemoveTree(PathOf(id)); }));
  co_return co_await SetUnstored(std::move(id), false);
}

Async<> VolumeDisks::SetUnstored(VolumeId id, bool unstored) {
  co_return co_await threads_.Run([&]() -> Result<> {
    const std::string mark = JoinPath(MarksDirectory(), id.str());
    if (!unstored) return RemoveTree(mark);
    if (Exists(mark)) return Ok();
    TRY(MakeDirectories(MarksDirectory(), 0700));
    return ReplaceFile(mark, "", 0600);
  });
}

Result<> VolumeDisks::DiscardFile(const std::string& name) const {
  const std::string copy = JoinPath(directory_, name);
  const std::string mark = JoinPath(MarksDirectory(), name);
  if (Exists(mark) && Exists(copy)) {
    TRY(MakeDirectories(OrphansDirectory(), 0700));
    TRY(Rename(copy, StrCat(OrphansDirectory(), '/', name, '.', VolumeId::New().str())));
  }
  TRY(RemoveTree(copy));
  return RemoveTree(mark);
}

Async<> VolumeDisks::Discard(VolumeId id) {
  co_return co_await threads_.Run([&] { return DiscardFile(id.str()); });
}

Result<std::vector<runtime::OrphanedCopy>> VolumeDisks::ListOrphans() {
  std::vector<runtime::OrphanedCopy> orphans;
  if (!Exists(OrphansDirectory())) return orphans;
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(OrphansDirectory()));
  for (const std::string& name : names) {
    const std::vector<std::string_view> ids = Split(name, '.');
    const auto [was, becomes] =
        std::pair(VolumeId::Parse(ids.front()), VolumeId::Parse(ids.back()));
    if (was && becomes) orphans.push_back({*was, *becomes});
  }
  return orphans;
}

Async<runtime::Saved> VolumeDisks::StoreOrphan(runtime::OrphanedCopy orphan,
                                               runtime::SnapshotRef into, uint32_t size_mib) {
  CO_TRY_ASSIGN(Fd file, space::Open(PathOf(orphan), O_RDONLY));
  co_return co_await StoreFile(std::move(file), std::move(into), size_mib);
}

Result<> VolumeDisks::RemoveOrphan(const runtime::OrphanedCopy& orphan) {
  return RemoveTree(PathOf(orphan));
}

}  // namespace space::host
