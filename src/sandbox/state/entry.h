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
  // As it is stored. With no id it is the server's own, and the next server decides afresh.
  Operation operation;
  // Set once all of it is done, which is a moment after the operation is stored as ended.
  std::optional<Result<>> outcome;
  Condition ended;
  Reservation room;  // Reserved when it was accepted, if at all.
  // Of a fork, while its children start.
  runtime::Preloaded shared_snapshot;
  runtime::SpareClone spare;
  bool displaces = false;  // It is a suspend after which the sandbox is to run again by itself.
  bool rescues = false;    // It is a wake that only starts a rescue VM.
  std::string reason;      // For the state_reason, if it is a suspend of the server's own.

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
  Reservation held;         // Its own, while its state holds capacity.
  Reservation room;         // For the VMs that the job under way is starting.
  Condition changed;
  bool moving = false;   // It is arriving from another worker, or is to leave for one.
  bool gone = false;     // It is no longer this worker's. If it comes back, it has a new entry.
  Deadline stays_until;  // For want of room, it does not look for another worker before this.

  Semaphore changing{1};   // Held from reading the state until the next is stored.
  Semaphore borrowing{1};  // Held while one of its checkpoints must not be removed.

  // While it is set, the sandbox is stopped, and its `vm` runs only to give access to its files.
  Reservation rescue;
  // Of a VM that has ended, until its supervisor has dealt with that.
  std::optional<std::pair<VmId, runtime::Ending>> ended;
  EndingHistory endings;

  size_t users = 0;
  bool awaits_disuse = false;  // Its supervisor is to be told when it has no more users.
  Deadline last_used = After(0ms);
  Deadline last_saved = After(0ms);
  Activity activity;  // The last sample.
  Deadline last_busy;

  // When it will have been unused for its idle timeout, if it has no user now.
  Deadline UnusedAt() const {
    const SandboxSpec& spec = sandbox.spec;
    return std::max(last_used, spec.chose_idle_timeout ? last_used : last_busy) + spec.idle_timeout;
  }
  Deadline IdleAt() const { return users > 0 ? After(sandbox.spec.idle_timeout) : UnusedAt(); }
};
using EntryPtr = std::shared_ptr<Entry>;

}  // namespace space::sandbox
