#include "launcher/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>

#include "base/files.h"

namespace space::launcher {
namespace {

// Nothing here makes a socket, a process, a namespace or a file-system entry's name or mode.
constexpr std::string_view kAllowed =
    // Starting and ending.
    "execve exit exit_group arch_prctl set_tid_address set_robust_list rseq prctl seccomp "
    "prlimit64 "
    // Memory.
    "brk mmap mprotect mremap munmap madvise msync mincore membarrier memfd_create "
    // Files.
    "openat close close_range access faccessat faccessat2 fstat newfstatat statx statfs fstatfs "
    "getdents64 getcwd readlink readlinkat lseek read readv pread64 preadv preadv2 write writev "
    "pwrite64 pwritev pwritev2 fsync fdatasync ftruncate fcntl dup dup2 dup3 pipe2 "
    // Their older forms, which musl uses.
    "open stat lstat pipe tkill "
    // The sockets that it was given.
    "listen accept4 getsockname getpeername getsockopt recvfrom recvmsg sendto sendmsg shutdown "
    // Waiting.
    "futex poll ppoll pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 signalfd4 "
    "timerfd_create timerfd_settime nanosleep clock_nanosleep sched_yield restart_syscall "
    // Signals, which reach only its own pid namespace.
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait sigaltstack tgkill "
    // Asking about itself.
    "getpid gettid getuid geteuid getgid getegid getrandom getrusage sched_getaffinity sysinfo "
    "uname clock_gettime clock_getres gettimeofday";

Result<> Check(int returned, std::string_view what) {
  if (returned < 0) return ErrnoError(-returned, StrCat("building the seccomp filter at ", what));
  return Ok();
}

}  // namespace

Result<std::string> CompileVmmFilter(bool makes_unix_sockets) {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)),
                                                      seccomp_release);
  const std::string allowed = StrCat(kAllowed, makes_unix_sockets ? " bind" : "");
  for (const std::string_view name : Split(allowed, ' ')) {
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    TRY(Check(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, number, 0, nullptr), name));
  }
  if (makes_unix_sockets) {
    const scmp_arg_cmp local{0, SCMP_CMP_EQ, AF_UNIX, 0};
    TRY(Check(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, &local),
              "socket"));
  }
  // Only KVM's requests, and those of taps and terminals. A file system has one that reserves
  // space.
  for (const uint64_t family : {0xae00, 0x5400}) {
    const scmp_arg_cmp request{1, SCMP_CMP_MASKED_EQ, 0xff00, family};
    TRY(Check(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, &request),
              "ioctl"));
  }
  // Threads only. clone3 keeps its flags out of a filter's sight; glibc falls back to clone.
  const scmp_arg_cmp thread{
      0, SCMP_CMP_MASKED_EQ,
      CLONE_THREAD | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUSER | CLONE_NEWIPC, CLONE_THREAD};
  TRY(Check(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, &thread),
            "clone"));
  // To free a page that the guest reports as unused, QEMU first punches a hole in the shared memory
  // file, and gives up if the seal refuses. Told that it worked, it drops its private copy. Disks
  // are set up so that nothing else calls this.
  TRY(Check(
      seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(0), SCMP_SYS(fallocate), 0, nullptr),
      "fallocate"));

  TRY_ASSIGN(const Fd program, MakeMemoryFile("seccomp"));
  TRY(Check(seccomp_export_bpf(filter.get(), program.get()), "the end"));
  lseek(program.get(), 0, SEEK_SET);
  return ReadAll(program.get(), kMiB);
}

Result<> InstallFilter(const std::string& program) {
  const sock_fprog filter{static_cast<uint16_t>(program.size() / sizeof(sock_filter)),
                          reinterpret_cast<sock_filter*>(const_cast<char*>(program.data()))};
  return CheckSystem(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "installing seccomp");
}

}  // namespace space::launcher
