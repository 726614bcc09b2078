#include "guest/boot.h"

#include <arpa/inet.h>
#include <linux/fs.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstdio>

#include "base/files.h"
#include "base/guest_link.h"
#include "guest/ext4.h"
#include "guest/own_roots.h"
#include "guest/volume_service.h"

namespace space::guest {
namespace {

constexpr uint64_t kNoPrograms = MS_NOSUID | MS_NODEV | MS_NOEXEC;

// If a user has put a file at `path` or at its parent, that file is renamed rather than deleted.
Result<> MakeRealDirectory(const std::string& path) {
  if (MakeDirectories(path, 0755)) return Ok();
  if (ParentPath(path) != path) TRY(MakeRealDirectory(ParentPath(path)));
  std::ignore = Rename(path, path + ".not-a-directory");
  return MakeDirectories(path, 0755);
}

// Lets the boot go on after a step that a user can make fail, for example by filling the disk.
void Attempt(const Result<>& step) {
  if (!step) std::fprintf(stderr, "space-guest: %s\n", step.error().message.c_str());
}

Result<> Mount(const std::string& source, const std::string& target, const char* type,
               uint64_t flags, const char* options = nullptr) {
  TRY(MakeRealDirectory(target));
  return CheckSystem(mount(source.c_str(), target.c_str(), type, flags, options), "mounting ",
                     target);
}

Result<> LoadModules() {
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory("/modules"));
  for (const std::string& name : names) {
    TRY_ASSIGN(const Fd module, Open(JoinPath("/modules", name), O_RDONLY));
    // ENODEV: an accelerated checksum that this CPU lacks. The generic one is built in.
    if (syscall(SYS_finit_module, module.get(), "", 0) < 0 && errno != ENODEV) {
      return SystemError("loading ", name);
    }
  }
  return Ok();
}

// The VMM decides the order of disks, so they are told apart by whether they can be written.
Result<std::string> FindDisk(const std::vector<std::string>& names, bool read_only) {
  for (const std::string& name : names) {
    TRY_ASSIGN(const std::string flag, ReadFile(StrCat("/sys/block/", name, "/ro")));
    if (flag.starts_with('1') == read_only) return StrCat("/dev/", name);
  }
  return MakeError(ErrorKind::kNotFound, "no ", read_only ? "read-only" : "writable", " disk");
}

Result<> GrowToFill(const std::string& device, const std::string& mount_point) {
  TRY_ASSIGN(const Fd disk, Open(device, O_RDONLY));
  uint64_t bytes = 0;
  TRY(CheckSystem(ioctl(disk.get(), BLKGETSIZE64, &bytes), "measuring ", device));
  TRY_ASSIGN(const Fd root, Open(mount_point, O_RDONLY));
  // ext4 refuses to resize once it has noted an error, such as a failed write, even to the same
  // size.
  const Result<> grown = GrowExt4(root, bytes, device);
  const bool has_booted_before = Exists(mount_point + "/upper");
  if (!has_booted_before) TRY(grown);
  Attempt(grown);
  // The disk is sparse, so its inode tables are zero already. Zeroing them in the background would
  // cost every clone time and space. The option is set only now, because growing with it set zeroes
  // them at once.
  return Mount(device, mount_point, nullptr, MS_REMOUNT | MS_NOATIME, "noinit_itable");
}

Result<> SwitchRoot() {
  TRY_ASSIGN(const std::vector<std::string> disks, NameVolumeSlots());
  TRY_ASSIGN(const std::string image, FindDisk(disks, true));
  TRY_ASSIGN(const std::string disk, FindDisk(disks, false));
  TRY(Mount(image, "/image", "erofs", MS_RDONLY));
  TRY(Mount(disk, "/disk", "ext4", MS_NOATIME, "no_prefetch_block_bitmaps"));
  TRY(GrowToFill(disk, "/disk"));
  TRY(MakeDirectories("/disk/upper", 0755));
  TRY(MakeDirectories("/disk/work", 0700));
  TRY(Mount("overlay", "/root", "overlay", MS_NOATIME,
            "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on"));
  for (const char* kept : {"/dev", "/sys"})
    TRY(Mount(kept, StrCat("/root", kept), nullptr, MS_MOVE));
  TRY(RemoveTree("/modules"));
  // pivot_root cannot leave an initramfs.
  TRY(CheckSystem(chdir("/root"), "entering the root"));
  TRY(Mount(".", "/", nullptr, MS_MOVE));
  return CheckSystem(chroot("."), "changing the root");
}

Result<> MountKernelFileSystems() {
  TRY(Mount("proc", "/proc", "proc", kNoPrograms));
  TRY(Mount("cgroup2", "/sys/fs/cgroup", "cgroup2", kNoPrograms));
  TRY(Mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"));
  TRY(Mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"));
  TRY(Mount("tmpfs", "/run/space", "tmpfs", kNoPrograms, "mode=0755"));
  for (const auto& [link, target] : {std::pair("/dev/fd", "/proc/self/fd"),
                                     {"/dev/stdin", "/proc/self/fd/0"},
                                     {"/dev/stdout", "/proc/self/fd/1"},
                                     {"/dev/stderr", "/proc/self/fd/2"}}) {
    TRY(CheckSystem(symlink(target, link), "linking ", link));
  }
  return Ok();
}

// An image may lack /tmp and /etc, or have links in /etc to files that another init would write.
Result<> CompleteRoot() {
  if (mkdir("/tmp", 0) == 0) TRY(CheckSystem(chmod("/tmp", 01777), "opening up /tmp"));
  TRY(MakeRealDirectory("/etc"));
  for (const char* path : {"/etc/resolv.conf", "/etc/hostname", "/etc/hosts", "/etc/machine-id"}) {
    struct stat status{};
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) TRY(RemoveTree(path));
  }
  return Ok();
}

sockaddr AddressOf(uint32_t number) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {htonl(number)}, {}});
}

Result<> BringUpNetwork() {
  TRY_ASSIGN(const Fd control, OwnFd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  for (const auto& [call, number] :
       {std::pair(SIOCSIFADDR, kGuestAddress), {SIOCSIFNETMASK, kGuestNetmask}}) {
    ifreq request{{"eth0"}, {AddressOf(number)}};
    TRY(CheckSystem(ioctl(control.get(), call, &request), "addressing eth0"));
  }
  TRY(WriteFile("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1"));
  for (ifreq request : {ifreq{.ifr_ifrn = {"lo"}}, ifreq{.ifr_ifrn = {"eth0"}}}) {
    request.ifr_flags = IFF_UP;
    TRY(CheckSystem(ioctl(control.get(), SIOCSIFFLAGS, &request), "raising ", request.ifr_name));
  }
  rtentry route{.rt_dst = AddressOf(0),
                .rt_gateway = AddressOf(kGatewayAddress),
                .rt_genmask = AddressOf(0),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  TRY(CheckSystem(ioctl(control.get(), SIOCADDRT, &route), "adding the default route"));
  Attempt(WriteFile("/etc/resolv.conf",
                    StrCat("nameserver ", inet_ntoa({htonl(kGatewayAddress)}), '\n')));
  return Ok();
}

}  // namespace

Result<> Boot() {
  umask(022);
  TRY(Mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID));
  TRY(Mount("sysfs", "/sys", "sysfs", kNoPrograms));
  TRY(LoadModules());
  TRY(SwitchRoot());
  TRY(MountKernelFileSystems());
  Attempt(CompleteRoot());
  TRY(BringUpNetwork());
  Attempt(WatchProgramStarts());
  const rlimit descriptors{65536, 1048576};
  TRY(CheckSystem(setrlimit(RLIMIT_NOFILE, &descriptors), "raising the descriptor limit"));
  // Compaction would wake an idle guest twice a second, and dirties pages by moving them.
  TRY(WriteFile("/proc/sys/vm/compaction_proactiveness", "0"));
  return WriteFile("/proc/sys/fs/inotify/max_user_watches", "65536");
}

}  // namespace space::guest
