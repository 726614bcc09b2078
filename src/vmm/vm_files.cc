#include "vmm/vm_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "vmm/absent_pages.h"
#include "wire/volume_messages.h"

namespace space::vmm {
namespace {

constexpr std::string_view kDisk = "disk";
constexpr std::string_view kHasSlots = "has-slots";
constexpr std::string_view kUnstored = "memory-is-unstored";

Result<Fd> MakePlaceholder(uint32_t slot) {
  TRY_ASSIGN(Fd file, MakeMemoryFile("slot"));
  TRY(Resize(file, wire::SlotBytes(slot), "an empty drive"));
  TRY(Seal(file.get()));
  return file;
}

}  // namespace

Result<Fd> Reopen(const Fd& file, int flags) { return Open(DescriptorPath(file.get()), flags); }

Result<> Resize(const Fd& file, uint64_t bytes, std::string_view what) {
  return CheckSystem(ftruncate(file.get(), static_cast<off_t>(bytes)), "sizing ", what);
}

Async<Fd> MakeDisk(const jail::Jail* jail, Fill fill, Shape shape) {
  CO_TRY_ASSIGN(Fd disk, Open(jail->Path(kDisk), O_RDWR | O_CREAT | (fill ? O_EXCL : 0)));
  // The VMM has another uid, and opens it again by the descriptor. The directory keeps everyone
  // else out.
  CO_TRY(CheckSystem(fchmod(disk.get(), 0666), "opening up the disk"));
  if (fill) CO_TRY(co_await fill({disk.get()}));
  CO_TRY(Resize(disk, shape.disk_mib * kMiB, "the disk"));
  co_return disk;
}

Result<Fd> OpenDisk(const jail::Jail& jail) { return Open(jail.Path(kDisk), O_RDONLY); }

bool HasDisk(const jail::Jail& jail) { return Exists(jail.Path(kDisk)); }

uint64_t DiskBytesInUse(const jail::Jail& jail) {
  struct stat status{};
  stat(jail.Path(kDisk).c_str(), &status);
  return status.st_blocks * S_BLKSIZE;
}

Result<> ShareDisk(const jail::Jail& from, const jail::Jail& to) {
  if (HasAbsentPages(from)) return MakeError(ErrorKind::kInternal, "the disk is not whole");
  return CheckSystem(link(from.Path(kDisk).c_str(), to.Path(kDisk).c_str()), "taking the disk of ",
                     from.vm().str());
}

Result<> PersistDisk(const jail::Jail& jail) {
  for (const std::string_view name : {kAbsentPages, kDisk, {"."}, {".."}}) {
    const Result<Fd> file = Open(jail.Path(name), O_RDONLY);
    if (!file && name == kAbsentPages && !HasAbsentPages(jail)) continue;
    if (!file) return file.error();
    TRY(CheckSystem(fsync(file->get()), "flushing the sandbox's disk"));
  }
  return Ok();
}

Result<> TakeReserve(const jail::Jail& jail) {
  TRY_ASSIGN(const Fd file, Open(jail.Path("reserve"), O_WRONLY | O_CREAT));
  return CheckSystem(fallocate(file.get(), 0, 0, 32 * kMiB), "reserving disk space");
}

Result<> FreeReserve(const jail::Jail& jail) {
  TRY_ASSIGN(const Fd file, Open(jail.Path("reserve"), O_WRONLY | O_TRUNC));
  // Some file systems count freed blocks as free only once the change is flushed.
  return CheckSystem(fsync(file.get()), "freeing reserved disk space");
}

Result<> EraseDisk(const jail::Jail& jail) {
  TRY_ASSIGN(const Fd disk, OpenDisk(jail));
  TRY_ASSIGN(const Fd writable, Reopen(disk, O_WRONLY));
  TRY_ASSIGN(const uint64_t bytes, FileSize(disk.get()));
  TRY(CheckSystem(fallocate(writable.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                            static_cast<off_t>(bytes)),
                  "freeing a disk"));
  return CheckSystem(fsync(writable.get()), "freeing a disk");
}

Result<> SetUnstored(const jail::Jail& jail, bool unstored) {
  return unstored ? WriteFile(jail.Path(kUnstored), "") : RemoveTree(jail.Path(kUnstored));
}

bool IsUnstored(const jail::Jail& jail) { return Exists(jail.Path(kUnstored)); }

Result<> AddSlots(const jail::Jail& jail, Slots slots, const runtime::Drives& drives, int first,
                  std::vector<Fd>* fds, launcher::Limits* limits) {
  if (slots == Slots::kWithout)
    return drives.empty() ? Ok() : MakeError(ErrorKind::kInternal, "the VM has no spare drives");
  TRY(WriteFile(jail.Path(kHasSlots), ""));
  while (launcher::kFirstPassedFd + std::ssize(*fds) < first) {
    TRY_ASSIGN(fds->emplace_back(), MakeSealedFile("nothing", ""));
  }
  for (uint32_t slot = 0; slot < wire::kVolumeSlots; ++slot) {
    const bool writable = slot < wire::kWritableSlots;
    const int flags = writable ? O_RDWR : O_RDONLY;
    const auto drive = drives.find(slot);
    if (drive == drives.end()) {
      TRY_ASSIGN(const Fd placeholder, MakePlaceholder(slot));
      TRY_ASSIGN(fds->emplace_back(), Reopen(placeholder, flags));
      continue;
    }
    // A VMM can open a descriptor's file again, so only the mode keeps a reader from writing.
    TRY(CheckSystem(fchmod(drive->second->get(), writable ? 0666 : 0444), "opening up a volume"));
    TRY_ASSIGN(fds->emplace_back(), Reopen(*drive->second, flags));
    TRY_ASSIGN(const uint64_t bytes, FileSize(drive->second->get()));
    if (writable) limits->file_bytes = std::max(limits->file_bytes, bytes);
  }
  return Ok();
}

Slots SlotsOf(const jail::Jail& jail) {
  return Exists(jail.Path(kHasSlots)) ? Slots::kWith : Slots::kWithout;
}

Result<std::string> ReadDevices(const Fd& file) {
  TRY_ASSIGN(const uint64_t size, FileSize(file.get()));
  if (size > kMaxDevicesBytes) return MakeError(ErrorKind::kInternal, "the VMM saved too much");
  std::string state(size, '\0');
  TRY(ReadAllAt(file.get(), state, 0));
  return state;
}

}  // namespace space::vmm
