#include "guest/process_table.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "guest/machine.h"

namespace space::guest {
namespace {

constexpr size_t kMaxRunning = 512;
constexpr Duration kRecordLifetime = 1h;
constexpr size_t kRecordBudget = 32 * kMiB;

size_t RecordCost(const Process& process) {
  const wire::ProcessInfo& info = process.info();
  constexpr size_t kBookkeeping = 1024;
  size_t bytes = sizeof(Process) + kBookkeeping + info.cwd.size() + info.tag.size();
  for (const std::string& argument : info.argv) bytes += sizeof(std::string) + argument.size();
  for (const std::string& entry : process.env()) bytes += sizeof(std::string) + entry.size();
  return bytes;
}

}  // namespace

ProcessTable::ProcessTable(EventLoop* loop)
    : context_{.loop = loop, .make_room = [this] { return MakeRoom(); }},
      output_budget_(std::clamp(TotalMemory() / 8, 40 * kMiB, 256 * kMiB)) {}

Result<> ProcessTable::Init() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  TRY_ASSIGN(child_signals_, OwnFd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
  child_watch_ = context_.loop->Watch(child_signals_.get(), EPOLLIN, [this] { ReapChildren(); });
  return context_.groups.Init();
}

void ProcessTable::ForgetFinished() {
  for (Ended& ended : ended_) ended.kept_until = {};
  ForgetOld();
}

void ProcessTable::ForgetCalls() {
  for (const auto& [id, process] : by_id_) process->ForgetCalls();
}

void ProcessTable::DetachReaders() {
  for (const auto& [id, process] : by_id_) process->DetachReaders();
}

Result<wire::Spawned> ProcessTable::Spawn(wire::Spawn request) {
  if (const auto earlier = by_id_.find(request.id); earlier != by_id_.end())
    return wire::Spawned{earlier->second->info().pid};
  if (running_.size() >= kMaxRunning) {
    return MakeError(ErrorKind::kExhausted, "the sandbox already runs ", kMaxRunning, " commands");
  }
  ForgetOld();
  // Thaw first: the agent waits for its child to exec, which a frozen child never does. This is
  // safe, because the host sends commands only to a guest that it is about to thaw anyway.
  TRY(SetFrozen(false));
  TRY_ASSIGN(const User user, FindUser(request.user));
  TRY_ASSIGN(CommandGroup group, context_.groups.Acquire());
  Result<Child> child = SpawnChild(request, user, sandbox_env_, workdir_, group.directory());
  if (!child) {
    context_.groups.Release(std::move(group));
    return child.error();
  }
  wire::ProcessInfo info{.id = request.id,
                         .pid = child->pid,
                         .argv = std::move(request.argv),
                         .cwd = child->cwd,
                         .user = user.name,
                         .tag = std::move(request.tag),
                         .terminal = request.terminal.has_value(),
                         .started_micros = ToMicros(Now())};
  auto process =
      std::make_unique<Process>(&context_, std::move(info), std::move(request.env),
                                std::move(*child), std::move(group), Duration(request.timeout_ms));
  record_memory_ += RecordCost(*process);
  const wire::Spawned spawned{process->info().pid};
  running_[spawned.pid] = process.get();
  by_id_[request.id] = std::move(process);
  return spawned;
}

Result<Process*> ProcessTable::Find(const std::string& id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return MakeError(ErrorKind::kNotFound, "no process ", Quote(id));
  return found->second.get();
}

Result<wire::FoundProcess> ProcessTable::Find(const wire::FindProcess& request) const {
  const auto matches = [&](const Process* process) {
    const wire::ProcessInfo& info = process->info();
    return request.tag.empty() ? info.pid == request.pid : info.tag == request.tag;
  };
  const auto found = [](const Process* process) {
    const wire::ProcessInfo& info = process->info();
    return wire::FoundProcess{info.id, info.terminal, info.exit.has_value(), process->delivered()};
  };
  for (const auto& [pid, process] : running_) {
    if (matches(process)) return found(process);
  }
  for (auto at = ended_.rbegin(); at != ended_.rend(); ++at) {
    if (matches(at->process)) return found(at->process);
  }
  return MakeError(ErrorKind::kNotFound, "no process has the ",
                   request.tag.empty() ? StrCat("pid ", request.pid) : "tag " + Quote(request.tag));
}

wire::ProcessList ProcessTable::List(const wire::ListProcesses& request) const {
  wire::ProcessList list;
  size_t bytes = 0;
  for (auto at = by_id_.upper_bound(request.after); at != by_id_.end(); ++at) {
    const wire::ProcessInfo& info = at->second->info();
    if (info.exit && !request.include_ended) continue;
    list.more = list.processes.size() == request.limit || bytes > kMiB;
    if (list.more) break;
    list.processes.push_back(info);
    if (request.include_envs) list.envs.push_back(at->second->env());
    bytes += RecordCost(*at->second);
  }
  return list;
}

// As init, the agent also inherits and reaps every orphan.
void ProcessTable::ReapChildren() {
  signalfd_siginfo ignored{};
  if (read(child_signals_.get(), &ignored, sizeof(ignored)) < 0) return;
  int status = 0;
  for (int pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (const auto ended = running_.extract(pid)) {
      ended_.push_back({ended.mapped(), After(kRecordLifetime)});
      ended.mapped()->OnExit(status);
    }
  }
}

// Drops old output until the budget is met, starting with that of ended commands.
bool ProcessTable::MakeRoom() {
  const auto drain = [this](Process* process) {
    while (context_.output_memory > output_budget_ && process->DropOldOutput()) {
    }
    return context_.output_memory <= output_budget_;
  };
  return context_.output_memory <= output_budget_ ||
         std::ranges::any_of(ended_, drain, &Ended::process) ||
         std::ranges::any_of(running_, [&](const auto& entry) { return drain(entry.second); });
}

void ProcessTable::ForgetOld() {
  for (auto at = ended_.begin(); at != ended_.end();) {
    if (!Passed(at->kept_until) && record_memory_ <= kRecordBudget) return;
    if (at->process->IsFinished()) {
      Forget(at->process);
      at = ended_.erase(at);
    } else {
      ++at;
    }
  }
}

void ProcessTable::Forget(Process* process) {
  record_memory_ -= RecordCost(*process);
  by_id_.erase(by_id_.find(process->info().id));
}

}  // namespace space::guest
