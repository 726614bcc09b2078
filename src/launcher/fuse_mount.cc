#include "launcher/fuse_mount.h"

#include <sys/mount.h>
#include <unistd.h>

namespace space::launcher {

Result<FuseMount> MakeFuseMount() {
  if (geteuid() != 0) return MakeError(ErrorKind::kUnsupported, "FUSE needs root");
  if (access("/dev/fuse", R_OK | W_OK) != 0)
    return SystemError("opening /dev/fuse").As(ErrorKind::kUnsupported);
  FuseMount mount;
  TRY_ASSIGN(mount.device, Open("/dev/fuse", O_RDWR | O_NONBLOCK));
  TRY_ASSIGN(const Fd system, OwnFd(fsopen("fuse", FSOPEN_CLOEXEC), "asking for FUSE"));
  for (const auto& [name, value] : {std::pair("fd", StrCat(mount.device.get())),
                                    {"rootmode", "100666"},
                                    {"user_id", "0"},
                                    {"group_id", "0"}}) {
    TRY(CheckSystem(fsconfig(system.get(), FSCONFIG_SET_STRING, name, value.c_str(), 0),
                    "setting FUSE's ", name));
  }
  // The server and the VMM each open the file under a uid of their own.
  TRY(CheckSystem(fsconfig(system.get(), FSCONFIG_SET_FLAG, "allow_other", nullptr, 0),
                  "setting FUSE's allow_other"));
  TRY(CheckSystem(fsconfig(system.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0),
                  "making a FUSE file system"));
  TRY_ASSIGN(mount.root, OwnFd(fsmount(system.get(), FSMOUNT_CLOEXEC,
                                       MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC),
                               "mounting FUSE"));
  return mount;
}

}  // namespace space::launcher
