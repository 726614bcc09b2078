// The sandbox's commands, and the limits on what is remembered about them.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "guest/process.h"

namespace space::guest {

class ProcessTable {
 public:
  explicit ProcessTable(EventLoop* loop);

  Result<> Init();
  const std::vector<std::string>& environment() const { return sandbox_env_; }
  void SetEnvironment(std::vector<std::string> sandbox_env) {
    sandbox_env_ = std::move(sandbox_env);
  }
  void SetWorkdir(std::string workdir) { workdir_ = std::move(workdir); }
  Result<> SetFrozen(bool frozen) { return context_.groups.SetFrozen(frozen); }
  void ForgetFinished();
  void ForgetCalls();
  void DetachReaders();

  Result<wire::Spawned> Spawn(wire::Spawn request);
  Result<Process*> Find(const std::string& id);
  Result<wire::FoundProcess> Find(const wire::FindProcess& request) const;
  wire::ProcessList List(const wire::ListProcesses& request) const;

 private:
  void ReapChildren();
  bool MakeRoom();
  void ForgetOld();
  void Forget(Process* process);

  ProcessContext context_;
  size_t output_budget_;
  std::vector<std::string> sandbox_env_;
  std::string workdir_;
  Fd child_signals_;
  Subscription child_watch_;

  std::map<std::string, std::unique_ptr<Process>> by_id_;
  std::map<int, Process*> running_;  // By pid.
  struct Ended {
    Process* process;
    Deadline kept_until;
  };
  std::deque<Ended> ended_;  // Oldest first.
  size_t record_memory_ = 0;
};

}  // namespace space::guest
