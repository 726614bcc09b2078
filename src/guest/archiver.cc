#include "guest/archiver.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "guest/users.h"
#include "tar/pack.h"
#include "tar/unpack.h"
#include "wire/frame.h"
#include "wire/transfer_messages.h"
#include "wire/volume_messages.h"

namespace space::guest {
namespace {

// Opens the ext4 below the root overlay, because syncfs on an overlay does not report failed
// writes. No path leads to that ext4, but mounting its device again gives the same file system.
Result<Fd> OpenOwnDisk() {
  TRY_ASSIGN(std::vector<std::string> disks, ListDirectory("/sys/fs/ext4"));
  std::erase_if(disks, [](const std::string& name) { return !name.starts_with("vd"); });
  for (uint32_t slot = 0; slot < wire::kVolumeSlots; ++slot) {
    std::error_code ignored;
    std::erase(disks, std::filesystem::read_symlink(StrCat("/dev/volume", slot), ignored).native());
  }
  if (disks.size() != 1)
    return MakeError(ErrorKind::kNotFound, "cannot tell which disk is the sandbox's own");
  const std::string device = "/dev/" + disks.front();
  TRY_ASSIGN(const Fd context, OwnFd(fsopen("ext4", FSOPEN_CLOEXEC), "fsopen"));
  TRY(CheckSystem(fsconfig(context.get(), FSCONFIG_SET_STRING, "source", device.c_str(), 0),
                  device));
  TRY(CheckSystem(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), device));
  TRY_ASSIGN(const Fd mounted, OwnFd(fsmount(context.get(), FSMOUNT_CLOEXEC, 0), "fsmount"));
  return OpenAt(mounted.get(), ".", O_RDONLY | O_DIRECTORY);
}

Result<> FlushFileSystem(int folder, const Result<Fd>& own_disk) {
  struct statfs about{};
  const bool is_overlay = fstatfs(folder, &about) == 0 && about.f_type == OVERLAYFS_SUPER_MAGIC;
  // Under an older agent this process may not be root, and can then only flush the overlay.
  if (is_overlay && !own_disk && geteuid() == 0) return own_disk.error().In("flushing the files");
  return CheckSystem(syncfs(is_overlay && own_disk ? own_disk->get() : folder),
                     "writing the files to the sandbox's disk");
}

Result<wire::ArchiveReport> Perform(const wire::StartArchiver& job) {
  const bool as_started = job.user == wire::kAsStarted;
  TRY_ASSIGN(User user, FindUser(as_started ? StrCat(getuid(), ':', getgid()) : job.user));
  user.privileged = job.privileged;
  const std::string path =
      as_started && !job.path.starts_with('~') ? job.path : ResolvePath(user, job.path);
  // A larger pipe lets the agent pass on a whole request or reply at a time.
  fcntl(job.unpacks ? STDIN_FILENO : STDOUT_FILENO, F_SETPIPE_SZ, 4 * wire::kChunkBytes);
  // Otherwise each piece that the agent takes from the pipe would switch to this process and back.
  const sched_param unused{};
  sched_setscheduler(0, SCHED_BATCH, &unused);
  if (!job.unpacks) {
    const ActAs acting(user);
    TRY_ASSIGN(const tar::Location source, tar::Locate(path, {.in_guest = true}));
    TRY(tar::Pack(source, job.item, STDOUT_FILENO));
    return wire::ArchiveReport{};
  }
  const Result<Fd> own_disk = OpenOwnDisk();
  const auto flush = [&](int folder) { return FlushFileSystem(folder, own_disk); };
  const ActAs acting(user);
  umask(0);
  TRY_ASSIGN(tar::Unpacked made,
             tar::Unpack(STDIN_FILENO, path, {.item = job.item, .in_guest = true, .flush = flush}));
  return wire::ArchiveReport{made.entries, made.skipped, std::move(made.skipped_names)};
}

}  // namespace

int RunArchiver(const std::vector<std::string>& command) {
  if (command.size() < 6 || (command[1] != "pack" && command[1] != "unpack")) {
    std::ignore = WriteAll(STDERR_FILENO, "space-guest: this program is a guest's init\n");
    return 1;
  }
  Result<wire::ArchiveReport> report = Perform({.user = command[2],
                                                .path = command[3],
                                                .item = command[4],
                                                .unpacks = command[1] == "unpack",
                                                .privileged = command[5] == "privileged"});
  // The host would treat kTooLarge as a fault of the guest.
  if (!report && report.error().kind == ErrorKind::kTooLarge)
    report = report.error().As(ErrorKind::kInvalid);
  std::ignore = WriteAll(STDERR_FILENO, wire::MakeReply(report).payload);
  return report ? 0 : wire::kArchiverFailed;
}

}  // namespace space::guest
