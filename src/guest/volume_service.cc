#include "guest/volume_service.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "guest/ext4.h"

namespace space::guest {
namespace {

constexpr uint64_t kSectorBytes = 512;
constexpr auto kExt4Shutdown = _IOR('X', 125, uint32_t);
constexpr uint32_t kWithoutFlushing = 2;
constexpr uint64_t kUsualFlags = MS_NOATIME | MS_NODEV;
constexpr uid_t kFirstUser = 1000;

std::string DeviceOf(uint32_t slot) { return StrCat("/dev/volume", slot); }

// Fails if root has unmounted the volume, so that the folder beneath is not mistaken for it.
Result<Fd> OpenMounted(uint32_t slot, const std::string& directory) {
  TRY_ASSIGN(Fd root, Open(directory, O_RDONLY | O_DIRECTORY));
  struct stat mounted{};
  struct stat device{};
  TRY(CheckSystem(fstat(root.get(), &mounted), "examining ", directory));
  TRY(CheckSystem(stat(DeviceOf(slot).c_str(), &device), "examining ", DeviceOf(slot)));
  if (mounted.st_dev == device.st_rdev) return root;
  return MakeError(ErrorKind::kConflict, "the sandbox has unmounted the volume");
}

Result<> MountAt(uint32_t slot, const std::string& target, uint64_t flags) {
  if (OpenMounted(slot, target)) return Ok();
  TRY(MakeDirectories(target, 0755));
  if (slot >= wire::kWritableSlots) flags |= MS_RDONLY;
  return CheckSystem(mount(DeviceOf(slot).c_str(), target.c_str(), "ext4", flags,
                           "no_prefetch_block_bitmaps,errors=remount-ro"),
                     "mounting a volume at ", Quote(target));
}

// A new volume is a copy of the smallest blank disk. Its lost+found is removed last, so a volume
// that still has one is unfinished.
Result<> FinishFormatting(const wire::SlotMount& wanted, uint64_t flags) {
  const std::string directory = wire::SlotDirectory(wanted.slot);
  TRY_ASSIGN(const Fd root, OpenMounted(wanted.slot, directory));
  constexpr ino_t kFirstLostAndFound = 11;
  struct stat status{};
  const bool is_new = fstatat(root.get(), "lost+found", &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                      S_ISDIR(status.st_mode) && status.st_ino == kFirstLostAndFound;
  if (is_new) TRY(GrowExt4(root, wanted.bytes, "a volume"));
  // As for the sandbox's own disk: its inode tables are holes, and so zero already.
  TRY(CheckSystem(mount(nullptr, directory.c_str(), nullptr, MS_REMOUNT | flags, "noinit_itable"),
                  "remounting a volume"));
  if (!is_new) return Ok();
  // The sandboxes that mount this volume may have different users.
  TRY(CheckSystem(fchown(root.get(), kFirstUser, kFirstUser), "giving a volume its owner"));
  TRY(CheckSystem(fchmod(root.get(), 0777), "opening up a volume"));
  unlinkat(root.get(), "lost+found", AT_REMOVEDIR);
  return Ok();
}

Result<> Mount(const wire::SlotMount& wanted) {
  if (wanted.slot >= wire::kVolumeSlots || !Exists(DeviceOf(wanted.slot)))
    return MakeError(ErrorKind::kUnsupported, "the sandbox has no drive for this volume");
  const std::string directory = wire::SlotDirectory(wanted.slot);
  constexpr uint64_t kForTheHost = kUsualFlags | MS_NOSUID | MS_NOEXEC | MS_NOSYMFOLLOW;
  TRY(MakeDirectories(ParentPath(directory), 0700));
  TRY(MountAt(wanted.slot, directory, kForTheHost));
  if (wanted.slot < wire::kWritableSlots) TRY(FinishFormatting(wanted, kForTheHost));
  return wanted.path.empty() ? Ok() : MountAt(wanted.slot, wanted.path, kUsualFlags);
}

// Detaches a volume whose drive now reads as zeros. Open files must fail rather than return those.
void Drop(uint32_t slot, const std::string& path) {
  for (const std::string& directory : {wire::SlotDirectory(slot), path}) {
    const Result<Fd> root = OpenMounted(slot, directory);
    if (!root) continue;
    ioctl(root->get(), kExt4Shutdown, &kWithoutFlushing);
    umount2(directory.c_str(), MNT_DETACH);
  }
}

Result<wire::Done> Flush(wire::FlushVolume request) {
  TRY_ASSIGN(const Fd root, OpenMounted(request.slot, wire::SlotDirectory(request.slot)));
  TRY(CheckSystem(syncfs(root.get()), "writing the volume out"));
  // EBUSY: it is frozen already.
  if (request.last && ioctl(root.get(), FIFREEZE, 0) < 0 && errno != EBUSY)
    return SystemError("closing the volume");
  return wire::Done{};
}

Result<wire::Done> SetRights(const wire::SetFileRights& request) {
  constexpr uint32_t kUnchanged = UINT32_MAX;
  const char* path = request.path.c_str();
  // Change the owner before the mode, because chown clears the set-id bits.
  if ((request.uid || request.gid) &&
      lchown(path, request.uid.value_or(kUnchanged), request.gid.value_or(kUnchanged)) < 0)
    return SystemError("changing the owner of ", Quote(request.path));
  if (request.mode && chmod(path, *request.mode) < 0)
    return SystemError("changing the mode of ", Quote(request.path));
  return wire::Done{};
}

}  // namespace

Result<std::vector<std::string>> NameVolumeSlots() {
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory("/sys/block"));
  std::vector<std::string> others;
  for (const std::string& name : names) {
    if (!name.starts_with("vd")) continue;
    TRY_ASSIGN(const std::string sectors, ReadFile(StrCat("/sys/block/", name, "/size")));
    const uint64_t bytes = ParseInt<uint64_t>(Trim(sectors)).value_or(0) * kSectorBytes;
    uint32_t slot = 0;
    while (slot < wire::kVolumeSlots && wire::SlotBytes(slot) != bytes) ++slot;
    if (slot == wire::kVolumeSlots) {
      others.push_back(name);
    } else {
      TRY(CheckSystem(symlink(name.c_str(), DeviceOf(slot).c_str()), "naming ", name));
    }
  }
  return others;
}

Result<wire::Done> VolumeService::MountOnly(const std::vector<wire::SlotMount>& wanted) {
  const std::lock_guard lock(mutex_);
  std::erase_if(mounted_, [&](const auto& each) {
    if (std::ranges::count(wanted, each.first, &wire::SlotMount::slot) > 0) return false;
    Drop(each.first, each.second);
    return true;
  });
  for (const wire::SlotMount& each : wanted) {
    if (mounted_.contains(each.slot)) continue;
    TRY(Mount(each));
    mounted_[each.slot] = each.path;
  }
  return wire::Done{};
}

void VolumeService::Serve(wire::MountVolumes request, Respond<wire::Done> respond) {
  workers_->Run<wire::Done>(
      [this, request = std::move(request)] { return MountOnly(request.mounts); },
      std::move(respond));
}

void VolumeService::Serve(wire::FlushVolume request, Respond<wire::Done> respond) {
  workers_->Run<wire::Done>([request] { return Flush(request); }, std::move(respond));
}

void VolumeService::Serve(wire::SetFileRights request, Respond<wire::Done> respond) {
  workers_->Run<wire::Done>([request = std::move(request)] { return SetRights(request); },
                            std::move(respond));
}

}  // namespace space::guest
