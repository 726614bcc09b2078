#include "sandbox/volumes/disks.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

namespace space::sandbox {

Async<std::set<VolumeId>> VolumeDisks::Sweep(std::set<VolumeId> known) {
  co_return co_await threads_.Run([&]() -> Result<std::set<VolumeId>> {
    TRY(MakeDirectories(directory_, 0700));
    TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(directory_));
    std::set<VolumeId> present;
    for (const std::string& name : names) {
      const std::optional<VolumeId> id = VolumeId::Parse(name);
      if (id && known.contains(*id)) {
        present.insert(*id);
      } else {
        TRY(DiscardFile(name));
      }
    }
    return present;
  });
}

Async<host::SnapshotRef> VolumeDisks::RefOf(Volume volume) {
  CO_TRY_ASSIGN(std::string key, co_await keys_->Get(volume.org));
  co_return host::SnapshotRef{volume.org.str(), std::move(key), std::move(volume.manifest)};
}

Async<VolumeDisks::Disk> VolumeDisks::MakeCopy(Volume volume, host::SnapshotRef stored) {
  CO_TRY_ASSIGN(Fd copy, space::Open(directory_, O_RDWR | O_TMPFILE));
  if (const std::string path = PathOf(volume.id); Exists(path)) {
    CO_TRY_ASSIGN(const Fd working, space::Open(path, O_RDONLY));
    struct stat status{};
    CO_TRY(CheckSystem(fstat(working.get(), &status), "examining a volume"));
    const uint64_t needed = status.st_blocks * S_BLKSIZE + worker_->LeftFree();
    if (worker_->FreeDiskBytes() < needed) {
      co_return MakeError(ErrorKind::kNoSpace, "copying the volume needs ", needed / kMiB,
                          " MiB free on the host's disk");
    }
    CO_TRY(co_await threads_.Run([&] { return CopySparse(working.get(), copy.get()); }));
  } else if (!stored.manifest.empty()) {
    CO_TRY(co_await worker_->snapshot_io().ReadDisk(std::move(stored), copy.get()));
  } else {
    CO_TRY_ASSIGN(const host::TemplateSpecPtr base, worker_->templates().Find(host::kBaseTemplate));
    CO_TRY(co_await vmm::CopyOf(&threads_, base->image->blank_disk)(copy.get(), 0));
  }
  CO_TRY(CheckSystem(ftruncate(copy.get(), static_cast<off_t>(volume.size_mib * kMiB)),
                     "sizing a volume"));
  co_return std::make_shared<const Fd>(std::move(copy));
}

Async<VolumeDisks::Disk> VolumeDisks::Copy(Volume volume) {
  CO_TRY_ASSIGN(host::SnapshotRef stored, co_await RefOf(volume));
  co_return co_await MakeCopy(std::move(volume), std::move(stored));
}

Async<VolumeDisks::Disk> VolumeDisks::Open(Volume volume) {
  // Also with a working copy: an organisation that has withdrawn its key gets no new VM on one.
  CO_TRY_ASSIGN(host::SnapshotRef stored, co_await RefOf(volume));
  const std::string path = PathOf(volume.id);
  if (!Exists(path)) {
    CO_TRY_ASSIGN(const Disk copy, co_await MakeCopy(volume, std::move(stored)));
    // It gets its name only once all of it would survive a power cut.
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

Async<> VolumeDisks::CopyInto(Volume volume, Disk* copy) {
  if (!Exists(PathOf(volume.id)))
    co_return MakeError(ErrorKind::kInternal, "the volume ", volume.name, " has no working copy");
  CO_TRY_ASSIGN(*copy, co_await MakeCopy(std::move(volume), {}));
  co_return Ok();
}

Async<host::Saved> VolumeDisks::Store(Volume volume, VmId writer) {
  CO_TRY_ASSIGN(host::SnapshotRef previous, co_await RefOf(volume));
  Disk copy;
  if (!writer.empty())
    CO_TRY(co_await worker_->WhileStill(writer, [&] { return CopyInto(volume, &copy); }));
  CO_TRY_ASSIGN(Fd working,
                copy ? Duplicate(copy->get()) : space::Open(PathOf(volume.id), O_RDONLY));
  CO_TRY_ASSIGN(const Pages pages, co_await threads_.Run([&] {
    return DataPages(std::move(working), volume.size_mib * kMiB);
  }));
  co_return co_await worker_->snapshot_io().StoreDisk(std::move(previous), &pages, volume.size_mib);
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
    const std::string aside = SetAsideFrom(directory_);
    TRY(MakeDirectories(aside, 0700));
    TRY(Rename(copy, StrCat(aside, '/', name, '.', VolumeId::New().str())));
  }
  TRY(RemoveTree(copy));
  return RemoveTree(mark);
}

Async<> VolumeDisks::Discard(VolumeId id) {
  co_return co_await threads_.Run([&] { return DiscardFile(id.str()); });
}

}  // namespace space::sandbox
