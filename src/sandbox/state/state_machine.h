// The states of a sandbox, and what moves it between them.
//
//   creating --> running <--> paused          any --> deleting --> deleted
//       |         ^  |          |
//       |         |  +----------+--> suspended   It gave up its VM, and all of it is in a snapshot.
//       |         |  +----------+--> stopped     Its VM ended, and it has only its disk.
//       v         +--------------------+
//    failed       It never started, or its disk was lost with its host. Only a rollback leaves it.
#pragma once

#include <optional>

#include "base/reasons.h"
#include "model/records.h"

namespace space::sandbox {

enum class Event : uint8_t {
  kUpdated,  // Its settings or its snapshot have changed.
  kStarted,  // Its first VM is ready for commands.
  kPaused,
  kResumed,
  kSuspended,  // All of it is in a snapshot.
  kRestored,   // It has a new VM, from a snapshot.
  kStopped,    // It has lost or given up its memory.
  kFailed,     // Its first VM could not start, or nothing of it is left.
  kDeleteRequested,
  kReleased,  // Nothing of it is left on the host.
};

// Nothing if the event has no effect in this state, as when a start ends after a delete began.
std::optional<SandboxState> Next(SandboxState state, Event event);

inline bool HasVm(SandboxState state) {
  return state == SandboxState::kRunning || state == SandboxState::kPaused;
}
inline bool IsAsleep(SandboxState state) {
  return state == SandboxState::kPaused || state == SandboxState::kSuspended ||
         state == SandboxState::kStopped;
}
// Whether its newest files are on its host alone, in the disk of `sandbox.vm`.
inline bool HasLocalDisk(const Sandbox& sandbox) {
  return HasVm(sandbox.state) || (sandbox.state == SandboxState::kStopped && !sandbox.vm.empty());
}
// Whether a sandbox in this state counts against the host's capacity.
bool HoldsCapacity(SandboxState state);

// A sandbox that was woken with no lifetime asked for gets at least this.
inline constexpr Duration kShortestWake = 5min;

// Starts its lifetime when it starts to run, and notes whether it is to boot the next time. `next`
// has just left the state `before`, for `operation` if there is one.
void NoteRun(SandboxState before, const Operation* operation, Sandbox* next);
// It is to stay stopped. That ends its run, as a pause would, so no lifetime deletes its disk.
void Halt(Sandbox* stopped);
// When its lifetime's action is due, if that can happen in its present state.
std::optional<Timestamp> EndOf(const Sandbox& sandbox);

// Says what state it is in instead, and why.
Error NotRunning(const Sandbox& sandbox);
// For a request that was under way when its sandbox left this worker.
Error Moved();

}  // namespace space::sandbox
