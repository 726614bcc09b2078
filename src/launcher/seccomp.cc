#include "launcher/seccomp.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>

#include "base/files.h"

namespace space::launcher {
namespace {

// None of these creates a socket, a process or a namespace, or changes a file's name or mode.
constexpr std::string_view kVmm =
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

constexpr std::string_view kNamingFiles = "execve openat access newfstatat";
// What a gateway and the dialer have in common. Neither has threads.
constexpr std::string_view kNetworkProcess =
    "exit exit_group arch_prctl set_tid_address set_robust_list rseq prlimit64 "
    "brk mmap mprotect mremap munmap madvise "
    "close fstat lseek read pread64 write writev recvfrom recvmsg shutdown getsockname "
    "futex poll epoll_create1 epoll_ctl epoll_wait eventfd2 timerfd_create timerfd_settime "
    "restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn tgkill "
    "getpid gettid getuid geteuid getgid getegid getrandom sysinfo uname clock_gettime "
    "gettimeofday";

class Filter {
 public:
  explicit Filter(uint32_t otherwise = SCMP_ACT_ERRNO(ENOSYS))
      : context_(seccomp_init(otherwise), seccomp_release) {
    // A tree, not a list: the kernel runs a new filter for every system call as it installs it.
    seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2);
  }

  // Applies `action` to each of the space-separated `calls`, if all the `conditions` hold.
  void Add(uint32_t action, std::string_view calls,
           std::initializer_list<scmp_arg_cmp> conditions = {}) {
    for (const std::string_view name : Split(calls, ' ')) {
      const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
      Check(seccomp_rule_add_array(context_.get(), action, number, conditions.size(),
                                   conditions.begin()),
            name);
    }
  }
  void Allow(std::string_view calls, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    Add(SCMP_ACT_ALLOW, calls, conditions);
  }

  Result<std::string> Compile() {
    TRY_ASSIGN(const Fd program, MakeMemoryFile("seccomp"));
    Check(seccomp_export_bpf(context_.get(), program.get()), "the end");
    TRY(outcome_);
    lseek(program.get(), 0, SEEK_SET);
    return ReadAll(program.get(), kMiB);
  }

  Result<> Install() {
    if (outcome_) Check(seccomp_load(context_.get()), "loading it");
    return outcome_;
  }

  // After Install, for the calls whose action is SCMP_ACT_NOTIFY.
  Result<Fd> TakeListener() {
    return OwnFd(seccomp_notify_fd(context_.get()), "listening to the seccomp filter");
  }

 private:
  void Check(int returned, std::string_view what) {
    if (returned < 0 && outcome_)
      outcome_ = ErrnoError(-returned, StrCat("building the seccomp filter at ", what));
  }

  std::unique_ptr<void, void (*)(void*)> context_;
  Result<> outcome_;
};

scmp_arg_cmp Is(unsigned argument, uint64_t value) { return {argument, SCMP_CMP_EQ, value, 0}; }

Filter ForNetworkProcess() {
  Filter filter;
  filter.Allow(kNetworkProcess);
  filter.Allow(kNamingFiles);
  filter.Allow("ioctl", {Is(1, FIONBIO)});
  // F_SETOWN is left out, so that O_ASYNC cannot be used to signal another process.
  for (const int command : {F_GETFL, F_SETFL, F_SETFD}) filter.Allow("fcntl", {Is(1, command)});
  for (const int option : {PR_SET_NAME, PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP})
    filter.Allow("prctl", {Is(0, option)});
  filter.Allow("seccomp");
  return filter;
}

}  // namespace

Result<std::string> CompileVmmFilter(bool makes_unix_sockets, bool fakes_fallocate,
                                     bool makes_userfaultfd) {
  Filter filter;
  filter.Allow(kVmm);
  if (makes_unix_sockets) {
    filter.Allow("bind");
    filter.Allow("socket", {Is(0, AF_UNIX)});
  }
  // One of this kind can never make the kernel itself wait.
  if (makes_userfaultfd) filter.Allow("userfaultfd", {Is(0, UFFD_USER_MODE_ONLY)});
  // Allow only the ioctls of KVM, taps and terminals. One of the file systems' ioctls could reserve
  // disk space.
  for (const uint64_t family : {0xae00, 0x5400})
    filter.Allow("ioctl", {{1, SCMP_CMP_MASKED_EQ, 0xff00, family}});
  // Allow only threads. A filter cannot see clone3's flags, so it fails, and glibc then uses clone.
  filter.Allow("clone", {{0, SCMP_CMP_MASKED_EQ,
                          CLONE_THREAD | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUSER | CLONE_NEWIPC,
                          CLONE_THREAD}});
  // To free a page that the guest reports as unused, QEMU punches a hole in the shared memory file,
  // and gives up if the seal refuses. After a faked success, it drops its private copy. Its only
  // other use of fallocate is to zero parts of a disk's new copy, which are holes already.
  if (fakes_fallocate) filter.Add(SCMP_ACT_ERRNO(0), "fallocate");
  return filter.Compile();
}

// Sockets from the dialer are in the host's network. To keep a gateway from redirecting one, it has
// no connect, bind, listen or sendmsg, no sendto with an address, and no option for routes.
Result<std::string> CompileGatewayFilter() {
  Filter filter = ForNetworkProcess();
  filter.Allow("accept4");
  filter.Allow("sendto", {Is(4, 0)});
  filter.Allow("setsockopt", {Is(1, SOL_SOCKET), Is(2, SO_LINGER)});
  return filter.Compile();
}

// The dialer shares the host's network namespace, so it gets no way to reach abstract Unix sockets.
Result<std::string> CompileDialerFilter() {
  Filter filter = ForNetworkProcess();
  filter.Allow("connect sendto sendmsg getsockopt setsockopt");
  for (const int family : {AF_INET, AF_INET6}) filter.Allow("socket", {Is(0, family)});
  filter.Allow("socket", {Is(0, AF_NETLINK), Is(2, NETLINK_ROUTE)});
  return filter.Compile();
}

// It is static, so it opens no file. It uses only the descriptors that it is given.
Result<std::string> CompileDiskServerFilter() {
  Filter filter;
  filter.Allow(
      "execve exit_group arch_prctl brk mmap mprotect mremap munmap close fstat newfstatat lseek "
      "read write writev pread64 pwrite64 fdatasync sync_file_range poll restart_syscall accept4 "
      "recvmsg");
  filter.Allow("sendto", {Is(4, 0)});
  filter.Allow("fcntl", {Is(1, F_DUPFD_CLOEXEC)});
  return filter.Compile();
}

Result<> GiveUpFiles() {
  Filter filter(SCMP_ACT_ALLOW);
  filter.Add(SCMP_ACT_ERRNO(ENOSYS), kNamingFiles);
  return filter.Install();
}

Result<> InstallMemoryGate(Fd socket) {
  Filter filter(SCMP_ACT_ALLOW);
  // KVM_SET_USER_MEMORY_REGION, and its second version.
  for (const uint64_t request : {0xae46, 0xae49})
    filter.Add(SCMP_ACT_NOTIFY, "ioctl", {{1, SCMP_CMP_MASKED_EQ, 0xffff, request}});
  TRY(filter.Install());
  TRY_ASSIGN(const Fd listener, filter.TakeListener());
  return SendMessage(socket.get(), "g", std::array{listener.get()});
}

Result<> InstallFilter(const std::string& program) {
  const sock_fprog filter{static_cast<uint16_t>(program.size() / sizeof(sock_filter)),
                          reinterpret_cast<sock_filter*>(const_cast<char*>(program.data()))};
  return CheckSystem(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "installing seccomp");
}

}  // namespace space::launcher
