#include "guest/spawn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <map>

#include "base/files.h"

namespace space::guest {
namespace {

// Everything that the child needs, prepared in advance. The child cannot allocate, because it
// shares the agent's memory until it execs.
struct Plan {
  const User* user = nullptr;
  std::array<int, 3> stdio{};
  bool terminal = false;
  const char* cwd = nullptr;
  bool enters_as_root = false;
  std::vector<char*> candidates;
  std::vector<char*> argv;
  std::vector<char*> envp;
  int cwd_error = 0;  // Set by the child.
};

[[noreturn]] void Fail(const char* subject, const char* reason, int code) {
  for (const char* part : {subject, ": ", reason, "\n"}) {
    if (write(STDERR_FILENO, part, strnlen(part, 256)) < 0) break;
  }
  _exit(code);
}

[[noreturn]] void RunChild(Plan* plan) {
  for (int fd = 0; fd < 3; ++fd) dup2(plan->stdio[fd], fd);
  setsid();
  if (plan->terminal) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  const bool entered = plan->enters_as_root && chdir(plan->cwd) == 0;
  // glibc's wrappers would signal the agent's threads to change their ids too.
  const User& user = *plan->user;
  if (syscall(SYS_setgroups, user.groups.size(), user.groups.data()) < 0 ||
      syscall(SYS_setgid, user.gid) < 0 || syscall(SYS_setuid, user.uid) < 0) {
    Fail(user.name.c_str(), strerrordesc_np(errno), 126);
  }
  if (!entered && chdir(plan->cwd) < 0) {
    plan->cwd_error = errno;
    _exit(126);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  int error = ENOENT;
  for (char* const* path = plan->candidates.data(); *path != nullptr; ++path) {
    execve(*path, plan->argv.data(), plan->envp.data());
    if (errno != ENOENT && errno != ENOTDIR) error = errno;
  }
  if (error == ENOENT) Fail(plan->argv[0], "command not found", 127);
  Fail(plan->argv[0], strerrordesc_np(error), 126);
}

// vfork, straight into a cgroup. fork would copy the page tables of all kept output, and moving a
// process between cgroups waits for an RCU grace period. glibc has no wrapper for clone3.
int64_t CloneInto(int cgroup, Plan* plan) {
  alignas(16) static std::array<char, 64 * kKiB> stack;
  clone_args args{.flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP,
                  .exit_signal = SIGCHLD,
                  .stack = reinterpret_cast<uint64_t>(stack.data()),
                  .stack_size = stack.size(),
                  .cgroup = static_cast<uint64_t>(cgroup)};
  int64_t result = SYS_clone3;
  asm volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; 1:"
               : "+a"(result)
               : "D"(&args), "S"(sizeof(args)), "d"(plan), "b"(&RunChild)
               : "rcx", "r11", "cc", "memory");
  return result;
}

std::map<std::string, std::string> Environment(const wire::Spawn& request, const User& user,
                                               const std::vector<std::string>& sandbox_env) {
  std::map<std::string, std::string> env = {
      {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
      {"HOME", user.home},
      {"USER", user.name},
      {"LOGNAME", user.name},
      {"SHELL", user.shell},
      {"LANG", "C.UTF-8"}};
  if (request.terminal) env["TERM"] = "xterm-256color";
  for (const auto* layer : {&sandbox_env, &request.env}) {
    for (const std::string& entry : *layer) {
      const size_t equals = entry.find('=');
      env[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }
  return env;
}

std::vector<std::string> Candidates(const std::string& program, std::string_view search_path) {
  if (program.find('/') != std::string::npos) return {program};
  std::vector<std::string> paths;
  for (const std::string_view directory : Split(search_path, ':')) {
    paths.push_back(JoinPath(directory.empty() ? "." : directory, program));
  }
  return paths;
}

// This and the next function return the child's stdin, stdout and stderr. The user must own them to
// open /dev/stdout.
Result<std::array<Fd, 3>> OpenTerminal(wire::TerminalSize size, const User& user, Child* child) {
  TRY_ASSIGN(child->out, Open("/dev/ptmx", O_RDWR | O_NONBLOCK));
  const int master = child->out.get();
  TRY(CheckSystem(unlockpt(master), "unlocking a terminal"));
  TRY(SetTerminalSize(master, size));
  TRY_ASSIGN(child->in, Duplicate(master));
  std::array<Fd, 3> ends;
  for (Fd& end : ends) {
    TRY_ASSIGN(end,
               OwnFd(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "TIOCGPTPEER"));
  }
  TRY(CheckSystem(fchown(ends[0].get(), user.uid, -1), "handing over a terminal"));
  termios modes{};
  tcgetattr(master, &modes);
  modes.c_iflag |= IUTF8;
  tcsetattr(master, TCSANOW, &modes);
  return ends;
}

Result<std::array<Fd, 3>> OpenPipes(bool open_stdin, const User& user, Child* child) {
  std::array<Fd, 3> ends;
  const std::array<Fd*, 3> ours = {&child->in, &child->out, &child->err};
  for (size_t i = open_stdin ? 0 : 1; i < ends.size(); ++i) {
    TRY_ASSIGN(Pipe pipe, MakePipe());
    TRY(CheckSystem(fchown(pipe.read.get(), user.uid, user.gid), "handing over a pipe"));
    ends[i] = std::move(i == 0 ? pipe.read : pipe.write);
    *ours[i] = std::move(i == 0 ? pipe.write : pipe.read);
    TRY(CheckSystem(fcntl(ours[i]->get(), F_SETFL, O_NONBLOCK), "setting O_NONBLOCK"));
  }
  if (!open_stdin) {
    TRY_ASSIGN(ends[0], Open("/dev/null", O_RDONLY));
  }
  return ends;
}

}  // namespace

Result<Child> SpawnChild(const wire::Spawn& request, const User& user,
                         const std::vector<std::string>& sandbox_env, const std::string& workdir,
                         int cgroup) {
  if (request.argv.empty()) return MakeError(ErrorKind::kInvalid, "the command is empty");
  Child child{.cwd =
                  request.cwd.empty() && !Exists(user.home) ? "/" : ResolvePath(user, request.cwd)};
  TRY_ASSIGN(const auto ends, request.terminal ? OpenTerminal(*request.terminal, user, &child)
                                               : OpenPipes(request.open_stdin, user, &child));

  const std::map<std::string, std::string> env = Environment(request, user, sandbox_env);
  std::vector<std::string> entries;
  entries.reserve(env.size());
  for (const auto& [name, value] : env) entries.push_back(StrCat(name, '=', value));
  const std::vector<std::string> candidates = Candidates(request.argv.front(), env.at("PATH"));
  Plan plan{.user = &user,
            .stdio = {ends[0].get(), ends[1].get(), ends[2].get()},
            .terminal = request.terminal.has_value(),
            .cwd = child.cwd.c_str(),
            .enters_as_root = child.cwd == workdir,
            .candidates = CStrings(candidates),
            .argv = CStrings(request.argv),
            .envp = CStrings(entries)};

  const int64_t pid = CloneInto(cgroup, &plan);
  if (pid < 0) {
    return ErrnoError(static_cast<int>(-pid), "the sandbox cannot start another process");
  }
  if (plan.cwd_error != 0) {
    return ErrnoError(plan.cwd_error, StrCat("the working directory ", Quote(child.cwd)))
        .As(ErrorKind::kInvalid);
  }
  child.pid = static_cast<int>(pid);
  return child;
}

Result<> SetTerminalSize(int master, wire::TerminalSize size) {
  const winsize window{.ws_row = size.rows, .ws_col = size.cols};
  return CheckSystem(ioctl(master, TIOCSWINSZ, &window), "resizing the terminal");
}

}  // namespace space::guest
