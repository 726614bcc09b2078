#include "image/pretend_root.h"

#include <sched.h>
#include <seccomp.h>
#include <unistd.h>

#include <memory>

#include "launcher/confine.h"

namespace space::image {

Result<> PretendRoot() {
  const launcher::Ids outside = {geteuid(), getegid()};
  TRY(CheckSystem(unshare(CLONE_NEWUSER), "making a user namespace"));
  TRY(launcher::MapIds({0, 0}, outside));
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                      seccomp_release);
  for (const char* name : {"chown", "fchown", "fchownat", "lchown", "setgroups"}) {
    seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(0), seccomp_syscall_resolve_name(name), 0,
                           nullptr);
  }
  if (const int error = seccomp_load(filter.get())) return ErrnoError(-error, "installing seccomp");
  return Ok();
}

}  // namespace space::image
