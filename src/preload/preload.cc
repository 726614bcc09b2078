// space-preload.so, which QEMU loads as it starts. Only a process itself can make a userfaultfd for
// its memory, and the server needs one to see which pages the guest writes: see vmm/memory_watch.h.
//
// QEMU can do nothing with it, because its jail refuses every ioctl of a userfaultfd.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/protocol.h"

namespace {

[[gnu::constructor]] void MakeUserfaultfd() {
  const auto made = static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  if (made < 0) return;
  dup2(made, space::launcher::kUserfaultFd);
  close(made);
}

}  // namespace
