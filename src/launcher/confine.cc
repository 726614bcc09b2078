#include "launcher/confine.h"

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"

namespace space::launcher {
namespace {

constexpr uint64_t kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

Result<Fd> Detach(const Bind& bind) {
  TRY_ASSIGN(Fd tree,
             OwnFd(open_tree(AT_FDCWD, bind.source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
                   "binding ", bind.source));
  const uint64_t denied =
      bind.access == Bind::Access::kWrite ? MOUNT_ATTR_NOEXEC : MOUNT_ATTR_RDONLY;
  mount_attr attributes{.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | denied};
  TRY(CheckSystem(mount_setattr(tree.get(), "", AT_EMPTY_PATH, &attributes, sizeof(attributes)),
                  "restricting ", bind.source));
  return tree;
}

// A device gets a node of its own, so that the host's node can keep its owner and mode.
Result<> Attach(const Bind& bind, const Fd& tree) {
  const std::string target = StrCat('.', bind.target);
  struct stat source{};
  TRY(CheckSystem(fstat(tree.get(), &source), "examining ", bind.source));
  TRY(MakeDirectories(S_ISDIR(source.st_mode) ? target : ParentPath(target), 0755));
  if (bind.access == Bind::Access::kDevice) {
    return CheckSystem(mknod(target.c_str(), S_IFCHR | 0666, source.st_rdev), "making ",
                       bind.target);
  }
  if (!S_ISDIR(source.st_mode)) TRY(WriteFile(target, ""));
  return CheckSystem(move_mount(tree.get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
                     "mounting ", bind.target);
}

}  // namespace

Result<> EnterRoot(const std::vector<Bind>& binds) {
  TRY(CheckSystem(unshare(CLONE_NEWNS), "making a mount namespace"));
  // Otherwise the mounts below would show on the host, and pivot_root would refuse.
  TRY(CheckSystem(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr),
                  "making mounts private"));
  // The sources come first, because the new root hides what is under its mount point.
  std::vector<Fd> trees;
  for (const Bind& bind : binds) {
    TRY_ASSIGN(trees.emplace_back(), Detach(bind));
  }
  TRY(CheckSystem(mount("root", "/proc", "tmpfs", MS_NOSUID, "mode=755,size=64k"),
                  "mounting a root"));
  TRY(CheckSystem(chdir("/proc"), "entering the root"));
  const mode_t mask = umask(0);
  for (size_t i = 0; i < binds.size(); ++i) TRY(Attach(binds[i], trees[i]));
  TRY(MakeDirectories("proc", 0755));
  umask(mask);
  TRY(CheckSystem(
      mount("proc", "proc", "proc", kInert | MS_RDONLY, "subset=pid,hidepid=ptraceable"),
      "mounting /proc"));
  // This stacks the old root on the new one, from where it is then taken off.
  TRY(CheckSystem(syscall(SYS_pivot_root, ".", "."), "changing the root"));
  TRY(CheckSystem(umount2(".", MNT_DETACH), "dropping the host's root"));
  TRY(CheckSystem(chdir("/"), "entering the root"));
  return CheckSystem(mount(nullptr, "/", nullptr, MS_REMOUNT | MS_RDONLY | MS_NOSUID, nullptr),
                     "making the root read-only");
}

Result<> DropPrivileges(uid_t id) {
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    TRY(CheckSystem(prctl(PR_CAPBSET_DROP, capability), "dropping a capability"));
  }
  // Groups go first: leaving uid 0 clears the capability that changing them needs.
  TRY(CheckSystem(setgroups(0, nullptr), "dropping groups"));
  TRY(CheckSystem(setresgid(id, id, id), "becoming gid ", id));
  TRY(CheckSystem(setresuid(id, id, id), "becoming uid ", id));
  return CheckSystem(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbidding new privileges");
}

}  // namespace space::launcher
