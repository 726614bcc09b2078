#include "launcher/launcher.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <thread>

#include "base/files.h"
#include "base/subprocess.h"
#include "base/time.h"
#include "launcher/cgroups.h"
#include "launcher/fuse_mount.h"
#include "launcher/network.h"
#include "launcher/pid_files.h"
#include "launcher/seccomp.h"
#include "wire/packet.h"

namespace space::launcher {
namespace {

Result<std::unique_ptr<Groups>> OpenGroups(const Instance& instance) {
  if (geteuid() != 0) return std::make_unique<PidFiles>(instance.pid_directory);
  TRY_ASSIGN(Cgroups cgroups, Cgroups::Open(instance.cgroup));
  return std::make_unique<Cgroups>(std::move(cgroups));
}

Result<> BorrowMemory(int vmm, int number, std::vector<Fd>* borrowed) {
  TRY_ASSIGN(Fd file, OwnFd(syscall(SYS_pidfd_getfd, vmm, number, 0), "pidfd_getfd"));
  std::error_code ignored;
  const bool expected = number == kUserfaultFd
                            ? std::filesystem::read_symlink(DescriptorPath(file.get()), ignored) ==
                                  "anon_inode:[userfaultfd]"
                            : fcntl(file.get(), F_GET_SEALS) >= 0;
  if (!expected) return MakeError(ErrorKind::kInvalid, "the VMM has replaced its file");
  borrowed->push_back(std::move(file));
  return Ok();
}

using Filters = std::map<Role, std::string>;

class Launcher {
 public:
  Launcher(JailSettings settings, Filters filters, std::unique_ptr<Groups> groups)
      : settings_(std::move(settings)), filters_(std::move(filters)), groups_(std::move(groups)) {}

  // Once the server has gone, it still finishes what is under way.
  void Serve(int socket) {
    while (socket >= 0 || !under_way_.empty()) {
      std::vector<pollfd> events = {{socket, POLLIN}};
      for (const Step& step : under_way_) events.push_back({step.child.report.get()});
      if (poll(events.data(), events.size(), -1) < 0) continue;
      auto step = under_way_.begin();
      for (const pollfd& event : std::span(events).subspan(1))
        step = event.revents == 0 ? std::next(step) : Finish(step);
      if (events.front().revents != 0 && !ServeRequest(socket)) socket = -1;
    }
    groups_->RemoveParentIfEmpty();
  }

  Result<> RemoveAll() {
    for (const Deadline deadline = After(1min);; std::this_thread::sleep_for(10ms)) {
      const std::vector<JailId> left = groups_->List();
      if (left.empty()) break;
      if (Passed(deadline))
        return MakeError(ErrorKind::kTimeout, "the jail ", left.front().str(), " does not end");
      for (const JailId& id : left) TRY(Handle(id, Remove{}));
    }
    groups_->RemoveParentIfEmpty();
    return Ok();
  }

 private:
  using Finisher = std::function<Result<Done>(const Child&)>;
  // A deferred request that a child is doing.
  struct Step {
    Child child;
    Finisher finish;
    Fd reply_to;
  };

  bool ServeRequest(int socket) {
    Result<SocketMessage> message = ReceiveMessage(socket, kMaxMessageBytes);
    if (!message || message->data.empty()) return false;
    received_ = std::move(message->fds);
    const wire::Frame reply = Dispatch(message->data);
    received_.clear();
    return Send(socket, reply).has_value();
  }

  Result<> Send(int socket, const wire::Frame& reply) {
    const std::vector<Fd> attached = std::exchange(attachments_, {});
    std::vector<int> fds;
    for (const Fd& fd : attached) fds.push_back(fd.get());
    return SendMessage(socket, wire::ReplyPacket(reply), fds);
  }

  // `finish` gives the real reply, once the child that `begin` forks has done its work.
  Result<Done> Defer(const std::function<Result<Child>()>& begin, Finisher finish) {
    if (under_way_.size() >= kMaxDeferred)
      return MakeError(ErrorKind::kCapacity, "too many jails are starting");
    TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
    TRY_ASSIGN(Child child, begin());
    under_way_.push_back({std::move(child), std::move(finish), std::move(ends.first)});
    attachments_.push_back(std::move(ends.second));
    return Done{};
  }

  Result<Done> DeferFiles(const std::function<Result<Child>()>& begin) {
    return Defer(begin, [this](const Child& child) -> Result<Done> {
      TRY_ASSIGN(attachments_, AwaitFiles(child));
      return Done{};
    });
  }

  std::list<Step>::iterator Finish(std::list<Step>::iterator step) {
    std::ignore = Send(step->reply_to.get(), wire::MakeReply(step->finish(step->child)));
    return under_way_.erase(step);
  }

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
      case OpenNetwork::kOp: return wire::MakeReply(Decoded<OpenNetwork>(payload));
      case OpenMemory::kOp: return wire::MakeReply(Decoded<OpenMemory>(payload));
      case BorrowMemoryFile::kOp: return wire::MakeReply(Decoded<BorrowMemoryFile>(payload));
      case OpenSecret::kOp: return wire::MakeReply(OpenSecretFile(payload));
      case List::kOp: return wire::MakeReply(ListJails());
      case MountFuseFile::kOp: return wire::MakeReply(MountFuse());
      default: return wire::ErrorReply(MakeError(ErrorKind::kInvalid, "unknown request"));
    }
  }

  template <typename Request>
  Result<typename Request::Reply> Decoded(std::string_view payload) {
    TRY_ASSIGN(const Request request, wire::Decode<Request>(payload));
    const std::optional<JailId> id = JailId::Parse(request.id);
    if (!id) return MakeError(ErrorKind::kInvalid, Quote(request.id), " is not a jail's id");
    // Its process still has root and sees the host's files, so the server must get nothing of it.
    if (!starting_.contains(*id)) return Handle(*id, request);
    if constexpr (std::is_same_v<Request, Remove>) return Removal{};  // The server asks again.
    return MakeError(ErrorKind::kConflict, "the jail is starting");
  }

  Result<Done> Handle(const JailId& id, const Start& request) {
    if (!groups_->Processes(id).empty()) return MakeError(ErrorKind::kConflict, "the jail exists");
    const auto begin = [&]() -> Result<Child> {
      TRY(groups_->Create(id, request.limits));
      return StartJailed(settings_, filters_[id.role], *groups_, id, request, received_);
    };
    TRY(Defer(begin, std::bind_front(&Launcher::FinishStart, this, id, request.background)));
    starting_.insert(id);
    return Done{};
  }

  Result<Done> FinishStart(const JailId& id, bool background, const Child& child) {
    starting_.erase(id);
    TRY(AwaitJailed(id, child));
    children_[id] = child.pid;
    // Lower its priority only now, because making a jail takes kernel locks that others wait for.
    if (background) TRY(groups_->SetBackground(id, true));
    TRY_ASSIGN(attachments_.emplace_back(), OpenProcess(child.pid));
    return Done{};
  }

  Result<Done> Handle(const JailId& id, const MoveToForeground& /*request*/) {
    TRY(groups_->SetBackground(id, false));
    return Done{};
  }

  Result<Done> Handle(const JailId& id, const Find& /*request*/) {
    TRY_ASSIGN(attachments_.emplace_back(), OpenJailed(id));
    return Done{};
  }

  Result<Removal> Handle(const JailId& id, const Remove& request) {
    if (const Result<Fd> vmm = OpenJailed(id)) {
      // It is pid 1 of its namespace, so everything else in there dies with it.
      syscall(SYS_pidfd_send_signal, vmm->get(), SIGKILL, nullptr, 0);
      return Removal{};
    }
    Removal removal;
    if (const auto child = children_.find(id); child != children_.end()) {
      int status = 0;
      if (waitpid(child->second, &status, WNOHANG) == 0) return Removal{};
      removal.how_it_ended = DescribeExit(status);
      children_.erase(child);
    }
    if (groups_->RanOutOfMemory(id)) removal.how_it_ended = "was killed for lack of host memory";
    TRY_ASSIGN(removal.complete, request.keeps_group ? groups_->IsEmpty(id) : groups_->Remove(id));
    return removal;
  }

  Result<Usage> Handle(const JailId& id, const GetUsage& /*request*/) {
    return groups_->ReadUsage(id);
  }

  Result<Done> Handle(const JailId& id, const OpenSocketDirectory& /*request*/) {
    TRY_ASSIGN(const int pid, FindPid(id));
    TRY_ASSIGN(Fd directory, Open(StrCat("/proc/", pid, "/root", kSocketDirectory),
                                  O_PATH | O_DIRECTORY | O_NOFOLLOW));
    TRY(FindPid(id));  // Check that the pid was not reused meanwhile.
    attachments_.push_back(std::move(directory));
    return Done{};
  }

  Result<Done> Handle(const JailId& id, const SetStopped& request) {
    TRY_ASSIGN(const Fd vmm, OpenJailed(id));
    TRY(CheckSystem(
        syscall(SYS_pidfd_send_signal, vmm.get(), request.stopped ? SIGSTOP : SIGCONT, nullptr, 0),
        "signalling the VMM"));
    return Done{};
  }

  Result<DiskWait> Handle(const JailId& id, const GetDiskWait& /*request*/) {
    TRY_ASSIGN(const int pid, FindPid(id));
    TRY_ASSIGN(const std::string status, ReadFile(StrCat("/proc/", pid, "/status")));
    return DiskWait{status.find("\nState:\tD") != std::string::npos};
  }

  Result<Done> Handle(const JailId& id, const OpenNetwork& request) {
    // The dialer's network is the host's, and must never be set up as a guest's.
    TRY(RequireVmm(id));
    TRY_ASSIGN(const Fd vmm, OpenJailed(id));
    const auto begin = [&] {
      return request.streams ? OpenStreamSocket(vmm)
                             : OpenDatagramSockets(vmm, settings_.network_mib_per_s);
    };
    return DeferFiles(begin);
  }

  Result<Done> Handle(const JailId& id, const OpenMemory& /*request*/) {
    TRY(RequireVmm(id));
    TRY_ASSIGN(const int pid, FindPid(id));
    std::vector<Fd> files;
    for (const auto& [name, flags] :
         {std::pair("maps", O_RDONLY), {"pagemap", O_RDONLY}, {"mem", O_RDWR}}) {
      TRY_ASSIGN(files.emplace_back(), Open(StrCat("/proc/", pid, '/', name), flags));
    }
    TRY(FindPid(id));  // Check that the pid was not reused meanwhile.
    attachments_ = std::move(files);
    return Done{};
  }

  Result<Done> Handle(const JailId& id, const BorrowMemoryFile& request) {
    TRY(RequireVmm(id));
    TRY_ASSIGN(const Fd vmm, OpenJailed(id));
    // In a child, because closing a file of the wrong kind may wait for the VMM's disk server.
    return DeferFiles([&] {
      return MakeFilesInChild("borrowing a file from the VMM",
                              std::bind_front(BorrowMemory, vmm.get(), request.fd));
    });
  }

  static Result<> RequireVmm(const JailId& id) {
    if (id.role == Role::kVmm) return Ok();
    return MakeError(ErrorKind::kInvalid, "only a VMM has a guest");
  }

  Result<Done> OpenSecretFile(std::string_view payload) {
    TRY_ASSIGN(const auto request, wire::Decode<OpenSecret>(payload));
    if (request.place >= settings_.secret_places.size())
      return MakeError(ErrorKind::kInvalid, "no such place");
    TRY_ASSIGN(attachments_.emplace_back(),
               OpenSecretIn(settings_.secret_places[request.place], request.name));
    return Done{};
  }

  Result<Done> ListJails() {
    std::string lines;
    for (const JailId& id : groups_->List()) lines += id.str() + '\n';
    TRY_ASSIGN(attachments_.emplace_back(), MakeSealedFile("jails", lines));
    return Done{};
  }

  Result<Done> MountFuse() {
    TRY_ASSIGN(FuseMount mount, MakeFuseMount());
    attachments_.push_back(std::move(mount.device));
    attachments_.push_back(std::move(mount.root));
    return Done{};
  }

  static Result<Fd> OpenProcess(int pid) {
    return OwnFd(syscall(SYS_pidfd_open, pid, 0), "pidfd_open");
  }

  // Nothing in a jail can fork, so its group has one jailed process at most.
  Result<int> FindPid(const JailId& id) const {
    const std::vector<int> pids = groups_->Processes(id);
    if (pids.empty())
      return MakeError(ErrorKind::kNotFound, "its ", id.noun(), " is no longer running");
    return pids.front();
  }

  Result<Fd> OpenJailed(const JailId& id) const {
    TRY_ASSIGN(const int pid, FindPid(id));
    Result<Fd> process = OpenProcess(pid);
    TRY(FindPid(id));  // Check that the pid was not reused meanwhile.
    return process;
  }

  JailSettings settings_;
  Filters filters_;
  std::unique_ptr<Groups> groups_;
  std::map<JailId, int> children_;
  std::set<JailId> starting_;
  std::list<Step> under_way_;
  std::vector<Fd> received_;     // With the current request.
  std::vector<Fd> attachments_;  // For the current reply.
};

}  // namespace

Result<Forked> ForkLauncher(const Instance& instance, const JailSettings& settings, int lock) {
  Filters filters;
  TRY_ASSIGN(filters[Role::kVmm],
             CompileVmmFilter(settings.opens_own_endpoints, settings.fakes_fallocate,
                              !settings.vmm.preload.empty()));
  TRY_ASSIGN(filters[Role::kGateway], CompileGatewayFilter());
  TRY_ASSIGN(filters[Role::kDialer], CompileDialerFilter());
  TRY_ASSIGN(filters[Role::kDisk], CompileDiskServerFilter());
  TRY_ASSIGN(std::unique_ptr<Groups> groups, OpenGroups(instance));
  TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
  const int pid = fork();
  TRY(CheckSystem(pid, "starting the launcher"));
  if (pid > 0) return Forked{pid, std::move(ends.first)};

  // Keep only the socket, the lock and stderr. The first two take the place of stdin and stdout.
  dup2(ends.second.get(), STDIN_FILENO);
  dup2(lock, STDOUT_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  prctl(PR_SET_NAME, "space-launcher");
  // Jails inherit this, and so need not each do it. Without root, each does it in its own
  // namespace.
  std::ignore = DropBoundingSet();
  // Survive a signal to the whole process group, so that the server can still shut down in order.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  Launcher(settings, std::move(filters), std::move(groups)).Serve(STDIN_FILENO);
  _exit(0);
}

Result<> EndJails(const Instance& instance) {
  TRY_ASSIGN(std::unique_ptr<Groups> groups, OpenGroups(instance));
  return Launcher({}, {}, std::move(groups)).RemoveAll();
}

}  // namespace space::launcher
