#include "launcher/jail.h"

#include <linux/if_tun.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/files.h"
#include "launcher/network.h"
#include "launcher/seccomp.h"

namespace space::launcher {
namespace {

constexpr int kAboveTargets = 64;

// Makes the tap persist after its descriptor is closed, so that `owner` can open it by name.
Result<> LeaveTapFor(uid_t owner, Fd tap) {
  TRY(CheckSystem(ioctl(tap.get(), TUNSETOWNER, owner), "handing over the tap"));
  return CheckSystem(ioctl(tap.get(), TUNSETPERSIST, 1), "keeping the tap");
}

// Leaves sources[i] at descriptor i, and nothing else open across exec.
Result<> ArrangeDescriptors(std::vector<int> sources) {
  // First move them all above the targets, so that none is overwritten before it is placed.
  for (int& fd : sources) {
    fd = fcntl(fd, F_DUPFD_CLOEXEC, kAboveTargets);
    TRY(CheckSystem(fd, "moving a descriptor"));
  }
  TRY(CheckSystem(close_range(0, ~0U, CLOSE_RANGE_CLOEXEC), "closing descriptors"));
  for (size_t i = 0; i < sources.size(); ++i) {
    TRY(CheckSystem(dup2(sources[i], static_cast<int>(i)), "placing a descriptor"));
  }
  return Ok();
}

Result<> LimitResources(Role role, const Limits& limits) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  for (const auto& [resource, value] :
       {std::pair<int, rlim_t>(RLIMIT_CORE, 0),
        {RLIMIT_NOFILE, std::min<rlim_t>(limits.descriptors, descriptors.rlim_max)},
        {RLIMIT_FSIZE, limits.file_bytes}}) {
    const rlimit limit{value, value};
    TRY(CheckSystem(setrlimit(resource, &limit), "limiting resources"));
  }
  if (role != Role::kVmm) {
    // Without root there is no cgroup to limit memory, so use an rlimit.
    const rlimit memory{limits.memory_bytes, limits.memory_bytes};
    TRY(CheckSystem(setrlimit(RLIMIT_DATA, &memory), "limiting memory"));
  }
  if (role == Role::kDialer) return Ok();
  // If the host runs out of memory, a VM should go before the server or the host's own programs.
  return WriteFile("/proc/self/oom_score_adj", "500");
}

// Runs in the child, and returns only on failure.
Result<> Become(Role role, const JailSettings& settings, const std::string& seccomp_filter,
                const Start& request, const std::vector<Fd>& fds) {
  // The host's /proc is still mounted, and names this process by its pid on the host.
  std::error_code ignored;
  const auto host_pid =
      ParseInt<uid_t>(std::filesystem::read_symlink("/proc/self", ignored).native());
  if (!host_pid) return MakeError(ErrorKind::kInternal, "/proc does not show this process");
  const int network = role == Role::kDialer ? 0 : CLONE_NEWNET;
  TRY(CheckSystem(unshare(network | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP),
                  "making namespaces"));
  TRY(CheckSystem(sethostname("jail", 4), "hiding the host's name"));
  TRY(CheckSystem(setsid(), "leaving the terminal"));
  TRY_ASSIGN(Fd null, Open("/dev/null", O_RDONLY));
  TRY_ASSIGN(Fd tap, role == Role::kVmm ? MakeTap() : Duplicate(null.get()));
  const uid_t uid = geteuid() == 0 ? settings.uid_base + *host_pid : geteuid();
  const Program& source = role == Role::kVmm       ? settings.vmm
                          : role == Role::kGateway ? settings.gateway
                          : role == Role::kDisk    ? settings.disk_server
                                                   : settings.dialer;
  std::vector<Bind> binds = source.extras;
  if (role == Role::kVmm && settings.opens_own_endpoints) {
    TRY(LeaveTapFor(uid, std::move(tap)));
    TRY_ASSIGN(tap, Duplicate(null.get()));
    binds.push_back({"", std::string(kSocketDirectory), Bind::Access::kScratch});
  }
  TRY(LimitResources(role, request.limits));

  // QEMU looks for its firmware relative to its own path.
  const std::string program = JoinPath("/usr/bin", BaseName(source.path));
  binds.push_back({source.path, program});
  std::vector<std::string> environment;
  if (!source.preload.empty()) {
    binds.push_back({source.preload, JoinPath("/usr/lib", BaseName(source.preload))});
    environment.push_back("LD_PRELOAD=" + binds.back().target);
  }
  TRY(EnterRoot(binds));

  std::vector<int> sources = {null.Release(), fds[0].get(), fds[0].get(), tap.Release()};
  for (size_t i = 1; i < fds.size(); ++i) sources.push_back(fds[i].get());
  if (request.has_console && fds.size() > 1) {
    sources[STDOUT_FILENO] = sources.back();
    sources.pop_back();
  }
  TRY(ArrangeDescriptors(std::move(sources)));
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  std::vector<std::string> argv = request.arguments;
  argv.insert(argv.begin(), program);
  umask(0);  // The server, under another uid, connects to the sockets that it makes.
  TRY(DropPrivileges(uid));
  if (request.memory_gate != 0) TRY(InstallMemoryGate(Fd(request.memory_gate)));
  TRY(InstallFilter(seccomp_filter));
  execve(program.c_str(), CStrings(argv).data(), CStrings(environment).data());
  return SystemError("running ", source.path);
}

}  // namespace

std::vector<Bind> SharedLibraries() {
  std::vector<Bind> binds;
  for (const char* path : {"/lib64", "/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu"})
    binds.push_back({path, path});
  return binds;
}

void AddNetworkPrograms(const std::string& program, JailSettings* settings) {
  settings->gateway = settings->dialer = {program, SharedLibraries()};
  std::vector<Bind>& extras = settings->dialer.extras;
  for (const char* path : {"/etc/resolv.conf", "/etc/hosts"}) {
    if (Exists(path)) extras.push_back({path, path});
  }
  // Older c-ares seeds its query ids from here.
  extras.push_back({"/dev/urandom", "/dev/urandom", Bind::Access::kDevice});
}

Result<Child> StartJailed(const JailSettings& settings, const std::string& seccomp_filter,
                          const Groups& groups, const JailId& id, const Start& request,
                          const std::vector<Fd>& fds) {
  if (fds.empty()) return MakeError(ErrorKind::kInvalid, "a jail needs a descriptor for its log");
  // The child writes its error to this pipe. A successful exec closes it with nothing written.
  TRY_ASSIGN(Pipe report, MakePipe());
  // Like fork, but the child is pid 1 of a new namespace. Safe, as the launcher has one thread.
  const Ids ours = {geteuid(), getegid()};
  const bool rootless = ours.uid != 0;
  const uint64_t flags = CLONE_NEWPID | (rootless ? CLONE_NEWUSER : 0);
  int pid = -1;
  // Start the child in its cgroup, because moving it there can wait for an RCU grace period. A
  // container's seccomp filter may refuse clone3.
  if (const Fd group = groups.OpenForClone(id)) {
    clone_args arguments{.flags = flags | CLONE_INTO_CGROUP,
                         .exit_signal = SIGCHLD,
                         .cgroup = static_cast<uint64_t>(group.get())};
    pid = static_cast<int>(syscall(SYS_clone3, &arguments, sizeof(arguments)));
  }
  const bool joined = pid >= 0;
  if (!joined) pid = static_cast<int>(syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0));
  TRY(CheckSystem(pid, rootless ? "making a user namespace" : "making a pid namespace"));
  if (pid == 0) {
    const int out = fcntl(report.write.get(), F_DUPFD_CLOEXEC, kAboveTargets);
    // The launcher's stdout is its lock. Even if the launcher is killed, no successor may start
    // while this process still has root.
    Result<> outcome =
        CheckSystem(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, kAboveTargets), "keeping the lock");
    // Join the group first, so that the next launcher finds this process whatever happens.
    if (outcome && rootless) outcome = MapIds(ours, ours);
    if (outcome && !joined) outcome = groups.Join(id);
    if (outcome) outcome = Become(id.role, settings, seccomp_filter, request, fds);
    std::ignore = WriteAll(out, outcome.error().message);
    _exit(1);
  }
  return Child{pid, std::move(report.read)};
}

Result<> AwaitJailed(const JailId& id, const Child& child) {
  const std::string failure = ReadAll(child.report.get(), kMiB).value_or("unknown failure");
  if (failure.empty()) return Ok();
  waitpid(child.pid, nullptr, 0);
  return MakeError(ErrorKind::kInternal, "making the ", id.noun(), "'s jail: ", failure);
}

}  // namespace space::launcher
