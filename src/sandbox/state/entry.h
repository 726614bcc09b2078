// What the server has in memory about one sandbox.
#pragma once

#include <deque>
#include <memory>

#include "io/task.h"
#include "model/records.h"
#include "runtime/snapshots.h"
#include "sandbox/state/activity.h"
#include "sandbox/state/admission.h"
#include "sandbox/state/recovery.h"

namespace space::sandbox {

struct Job {
  // As stored. A job with no id was begun by the server itself, and does not survive a restart.
  Operation operation;
  // Set when the job is complete, which is a moment after its operation is stored as ended.
  std::optional<Result<>> outcome;
  Condition ended;
  Reservation reservation;  // Made when the job was accepted, if at all.
  // A fork holds these while its children start.
  runtime::Preloaded shared_snapshot;
  runtime::SpareClone spare;
  bool displaces = false;  // A suspend after which the sandbox wakes again by itself.
  bool rescues = false;    // A wake that only starts a rescue VM.
  std::string reason;      // The state_reason for a suspend that the server began.

  OperationKind kind() const { return operation.kind; }
  bool is_own() const { return operation.id.empty(); }
};
using JobPtr = std::shared_ptr<Job>;

// Whether the job may cut off the requests that the guest is serving.
inline bool Disrupts(const JobPtr& job) {
  return job->kind() != OperationKind::kCheckpoint && job->kind() != OperationKind::kFork &&
         job->kind() != OperationKind::kDelete;
}

struct Entry {
  Sandbox sandbox;          // As it is stored.
  std::deque<JobPtr> jobs;  // The first is under way.
  std::string_view phase;   // Such as "suspending", while a job changes its state.
  bool unsettled = false;   // Its VM should be running, and may be stopped or frozen.
  Reservation capacity;     // Held while the sandbox's state counts against the host's capacity.
  Reservation reservation;  // For the VMs that the job under way is starting.
  Condition changed;
  bool moving = false;   // It is arriving from another worker, or is to leave for one.
  bool gone = false;     // No longer this worker's. A sandbox that returns gets a new entry.
  Deadline stays_until;  // Until then, the sandbox is not offered to another worker again.

  Semaphore changing{1};   // Held from reading the state until the next is stored.
  Semaphore borrowing{1};  // Held while one of its checkpoints must not be removed.

  // While it is set, the sandbox is stopped, and its `vm` runs only to give access to its files.
  Reservation rescue;
  // A VM that has ended, and how, until the supervisor has handled that.
  std::optional<std::pair<VmId, runtime::Ending>> ended;
  EndingHistory endings;

  size_t users = 0;
  bool awaits_disuse = false;  // Wake the supervisor when `users` drops to zero.
  Deadline last_used = After(0ms);
  Deadline last_saved = After(0ms);
  Activity activity;  // The last sample.
  Deadline last_busy;

  // When the idle timeout expires, provided that the sandbox has no user now.
  Deadline UnusedAt() const {
    const SandboxSpec& spec = sandbox.spec;
    return std::max(last_used, spec.chose_idle_timeout ? last_used : last_busy) + spec.idle_timeout;
  }
  Deadline IdleAt() const { return users > 0 ? After(sandbox.spec.idle_timeout) : UnusedAt(); }
};
using EntryPtr = std::shared_ptr<Entry>;

}  // namespace space::sandbox
