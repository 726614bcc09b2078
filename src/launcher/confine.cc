#include "launcher/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/files.h"

namespace space::launcher {
namespace {

constexpr uint64_t kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

uint64_t DeniedTo(Bind::Access access) {
  if (access == Bind::Access::kDevice) return MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;
  return MOUNT_ATTR_NODEV |
         (access == Bind::Access::kWrite ? MOUNT_ATTR_NOEXEC : MOUNT_ATTR_RDONLY);
}

Result<Fd> Detach(const Bind& bind) {
  if (bind.access == Bind::Access::kScratch) return Fd();
  // In a user namespace, the kernel refuses to clone a mount without the mounts below it.
  const unsigned recursive = geteuid() == 0 ? 0 : AT_RECURSIVE;
  TRY_ASSIGN(Fd tree, OwnFd(open_tree(AT_FDCWD, bind.source.c_str(),
                                      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | recursive),
                            "binding ", bind.source));
  mount_attr attributes{.attr_set = MOUNT_ATTR_NOSUID | DeniedTo(bind.access)};
  TRY(CheckSystem(
      mount_setattr(tree.get(), "", AT_EMPTY_PATH | recursive, &attributes, sizeof(attributes)),
      "restricting ", bind.source));
  return tree;
}

Result<> Attach(const Bind& bind, const Fd& tree) {
  const std::string target = StrCat('.', bind.target);
  if (bind.access == Bind::Access::kScratch) {
    TRY(MakeDirectories(target, 0755));
    return CheckSystem(mount("scratch", target.c_str(), "tmpfs", kInert | MS_NOSYMFOLLOW,
                             "mode=777,size=4k,nr_inodes=8"),
                       "mounting ", bind.target);
  }
  struct stat source{};
  TRY(CheckSystem(fstat(tree.get(), &source), "examining ", bind.source));
  TRY(MakeDirectories(S_ISDIR(source.st_mode) ? target : ParentPath(target), 0755));
  // Make a new device node for the VMM, so that the host's node can keep its owner and mode.
  if (bind.access == Bind::Access::kDevice && geteuid() == 0) {
    return CheckSystem(mknod(target.c_str(), S_IFCHR | 0666, source.st_rdev), "making ",
                       bind.target);
  }
  if (!S_ISDIR(source.st_mode)) TRY(WriteFile(target, ""));
  return CheckSystem(move_mount(tree.get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
                     "mounting ", bind.target);
}

}  // namespace

Result<> MapIds(Ids inside, Ids outside) {
  // The kernel lets an ordinary user write gid_map only after setgroups has been denied.
  TRY(WriteFile("/proc/self/setgroups", "deny"));
  TRY(WriteFile("/proc/self/gid_map", StrCat(inside.gid, ' ', outside.gid, " 1")));
  return WriteFile("/proc/self/uid_map", StrCat(inside.uid, ' ', outside.uid, " 1"));
}

Result<> EnterRoot(const std::vector<Bind>& binds) {
  TRY(CheckSystem(unshare(CLONE_NEWNS), "making a mount namespace"));
  // Otherwise the mounts below would show on the host, and pivot_root would refuse.
  TRY(CheckSystem(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr),
                  "making mounts private"));
  // Open the sources first, because the new root hides whatever is under its mount point.
  std::vector<Fd> trees;
  for (const Bind& bind : binds) {
    TRY_ASSIGN(trees.emplace_back(), Detach(bind));
  }
  TRY(CheckSystem(mount("root", "/proc", "tmpfs", MS_NOSUID, "mode=755,size=64k"),
                  "mounting a root"));
  TRY(CheckSystem(chdir("/proc"), "entering the root"));
  const mode_t mask = umask(0);
  for (size_t i = 0; i < binds.size(); ++i) TRY(Attach(binds[i], trees[i]));
  if (!Exists("proc")) {
    TRY(MakeDirectories("proc", 0755));
    TRY(CheckSystem(
        mount("proc", "proc", "proc", kInert | MS_RDONLY, "subset=pid,hidepid=ptraceable"),
        "mounting /proc"));
  }
  umask(mask);
  // pivot_root(".", ".") mounts the old root on top of the new one, and umount2 then detaches it.
  TRY(CheckSystem(syscall(SYS_pivot_root, ".", "."), "changing the root"));
  TRY(CheckSystem(umount2(".", MNT_DETACH), "dropping the host's root"));
  TRY(CheckSystem(chdir("/"), "entering the root"));
  return CheckSystem(mount(nullptr, "/", nullptr, MS_REMOUNT | MS_RDONLY | MS_NOSUID, nullptr),
                     "making the root read-only");
}

Result<> DropBoundingSet() {
  for (int capability = 0;; ++capability) {
    const int held = prctl(PR_CAPBSET_READ, capability);
    if (held < 0) return Ok();
    if (held > 0) TRY(CheckSystem(prctl(PR_CAPBSET_DROP, capability), "dropping a capability"));
  }
}

Result<> DropPrivileges(uid_t id) {
  TRY(DropBoundingSet());
  if (geteuid() == 0) {
    // Groups go first: leaving uid 0 clears the capability that changing them needs.
    TRY(CheckSystem(setgroups(0, nullptr), "dropping groups"));
    TRY(CheckSystem(setresgid(id, id, id), "becoming gid ", id));
    TRY(CheckSystem(setresuid(id, id, id), "becoming uid ", id));
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const std::array<__user_cap_data_struct, 2> none{};
  TRY(CheckSystem(syscall(SYS_capset, &header, none.data()), "dropping capabilities"));
  return CheckSystem(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbidding new privileges");
}

}  // namespace space::launcher
