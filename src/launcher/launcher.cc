#include "launcher/launcher.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>

#include "base/files.h"
#include "base/subprocess.h"
#include "launcher/cgroups.h"
#include "launcher/pid_files.h"
#include "launcher/seccomp.h"
#include "wire/frame.h"

namespace space::launcher {
namespace {

Result<std::unique_ptr<Groups>> OpenGroups(const Instance& instance) {
  if (geteuid() != 0) return std::make_unique<PidFiles>(instance.pid_directory);
  TRY_ASSIGN(Cgroups cgroups, Cgroups::Open(instance.cgroup));
  return std::make_unique<Cgroups>(std::move(cgroups));
}

class Launcher {
 public:
  Launcher(JailSettings settings, std::string filter, std::unique_ptr<Groups> groups)
      : settings_(std::move(settings)), filter_(std::move(filter)), groups_(std::move(groups)) {}

  void Serve(int socket) {
    for (;;) {
      Result<SocketMessage> message = ReceiveMessage(socket, kMaxMessageBytes);
      if (!message || message->data.empty()) break;
      received_ = std::move(message->fds);
      const wire::Frame reply = Dispatch(message->data);
      received_.clear();
      const Fd attached = std::move(attachment_);
      const int fd = attached.get();
      const std::string bytes = StrCat(static_cast<char>(reply.type), reply.payload);
      if (!SendMessage(socket, bytes, std::span(&fd, attached ? 1 : 0))) break;
    }
    groups_->RemoveParentIfEmpty();
  }

 private:
  wire::Frame Dispatch(std::string_view message) {
    const std::string_view payload = message.substr(1);
    switch (static_cast<uint8_t>(message.front())) {
      case Start::kOp: return wire::MakeReply(Decoded<Start>(payload));
      case MoveToForeground::kOp: return wire::MakeReply(Decoded<MoveToForeground>(payload));
      case Find::kOp: return wire::MakeReply(Decoded<Find>(payload));
      case Remove::kOp: return wire::MakeReply(Decoded<Remove>(payload));
      case GetUsage::kOp: return wire::MakeReply(Decoded<GetUsage>(payload));
      case OpenSocketDirectory::kOp: return wire::MakeReply(Decoded<OpenSocketDirectory>(payload));
      case SetStopped::kOp: return wire::MakeReply(Decoded<SetStopped>(payload));
      case GetDiskWait::kOp: return wire::MakeReply(Decoded<GetDiskWait>(payload));
      case List::kOp: return wire::MakeReply(ListVms());
      default: return wire::ErrorReply(MakeError(ErrorKind::kInvalid, "unknown request"));
    }
  }

  template <typename Request>
  Result<typename Request::Reply> Decoded(std::string_view payload) {
    TRY_ASSIGN(const Request request, wire::Decode<Request>(payload));
    const std::optional<VmId> vm = VmId::Parse(request.vm);
    if (!vm) return MakeError(ErrorKind::kInvalid, Quote(request.vm), " is not a VM's id");
    return Handle(*vm, request);
  }

  Result<Done> Handle(const VmId& vm, const Start& request) {
    if (!groups_->Processes(vm).empty()) return MakeError(ErrorKind::kConflict, "the VM exists");
    TRY(groups_->Create(vm, request.limits));
    if (request.background) TRY(groups_->SetBackground(vm, true));
    TRY_ASSIGN(const int pid, StartJailed(settings_, filter_, *groups_, vm, request, received_));
    children_[vm] = pid;
    TRY_ASSIGN(attachment_, OpenProcess(pid));
    return Done{};
  }

  Result<Done> Handle(const VmId& vm, const MoveToForeground& /*request*/) {
    TRY(groups_->SetBackground(vm, false));
    return Done{};
  }

  Result<Done> Handle(const VmId& vm, const Find& /*request*/) {
    TRY_ASSIGN(attachment_, OpenVmm(vm));
    return Done{};
  }

  Result<Removal> Handle(const VmId& vm, const Remove& /*request*/) {
    if (const Result<Fd> vmm = OpenVmm(vm)) {
      // It is pid 1 of its namespace, so everything else in there dies with it.
      syscall(SYS_pidfd_send_signal, vmm->get(), SIGKILL, nullptr, 0);
      return Removal{};
    }
    Removal removal;
    if (const auto child = children_.find(vm); child != children_.end()) {
      int status = 0;
      if (waitpid(child->second, &status, WNOHANG) == 0) return Removal{};
      removal.how_it_ended = DescribeExit(status);
      children_.erase(child);
    }
    if (groups_->RanOutOfMemory(vm)) removal.how_it_ended = "was killed for lack of host memory";
    TRY_ASSIGN(removal.complete, groups_->Remove(vm));
    return removal;
  }

  Result<Usage> Handle(const VmId& vm, const GetUsage& /*request*/) {
    return groups_->ReadUsage(vm);
  }

  Result<Done> Handle(const VmId& vm, const OpenSocketDirectory& /*request*/) {
    TRY_ASSIGN(const int pid, FindPid(vm));
    TRY_ASSIGN(Fd directory, Open(StrCat("/proc/", pid, "/root", kSocketDirectory),
                                  O_PATH | O_DIRECTORY | O_NOFOLLOW));
    TRY(FindPid(vm));  // The pid was still the VMM's.
    attachment_ = std::move(directory);
    return Done{};
  }

  Result<Done> Handle(const VmId& vm, const SetStopped& request) {
    TRY_ASSIGN(const Fd vmm, OpenVmm(vm));
    TRY(CheckSystem(
        syscall(SYS_pidfd_send_signal, vmm.get(), request.stopped ? SIGSTOP : SIGCONT, nullptr, 0),
        "signalling the VMM"));
    return Done{};
  }

  Result<DiskWait> Handle(const VmId& vm, const GetDiskWait& /*request*/) {
    TRY_ASSIGN(const int pid, FindPid(vm));
    TRY_ASSIGN(const std::string status, ReadFile(StrCat("/proc/", pid, "/status")));
    return DiskWait{status.find("\nState:\tD") != std::string::npos};
  }

  Result<VmList> ListVms() const {
    VmList list;
    for (const VmId& vm : groups_->List()) list.vms.push_back(vm.str());
    return list;
  }

  static Result<Fd> OpenProcess(int pid) {
    return OwnFd(syscall(SYS_pidfd_open, pid, 0), "pidfd_open");
  }

  // A VMM cannot fork, so its group holds one process at most.
  Result<int> FindPid(const VmId& vm) const {
    const std::vector<int> pids = groups_->Processes(vm);
    if (pids.empty()) return MakeError(ErrorKind::kNotFound, "its VMM is no longer running");
    return pids.front();
  }

  Result<Fd> OpenVmm(const VmId& vm) const {
    TRY_ASSIGN(const int pid, FindPid(vm));
    Result<Fd> process = OpenProcess(pid);
    TRY(FindPid(vm));  // The pid was still the VMM's.
    return process;
  }

  JailSettings settings_;
  std::string filter_;
  std::unique_ptr<Groups> groups_;
  std::map<VmId, int> children_;
  std::vector<Fd> received_;  // With the current request.
  Fd attachment_;             // For the current reply.
};

}  // namespace

Result<Forked> ForkLauncher(const Instance& instance, const JailSettings& settings, int lock) {
  TRY_ASSIGN(std::string filter, CompileVmmFilter(settings.opens_own_endpoints));
  TRY_ASSIGN(std::unique_ptr<Groups> groups, OpenGroups(instance));
  TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
  const int pid = fork();
  TRY(CheckSystem(pid, "starting the launcher"));
  if (pid > 0) return Forked{pid, std::move(ends.first)};

  // It needs neither stdin nor stdout, and none of the server's other descriptors.
  dup2(ends.second.get(), STDIN_FILENO);
  dup2(lock, STDOUT_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  prctl(PR_SET_NAME, "space-launcher");
  // A signal to the whole process group must leave the server time to shut down in order.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  Launcher(settings, std::move(filter), std::move(groups)).Serve(STDIN_FILENO);
  _exit(0);
}

}  // namespace space::launcher
