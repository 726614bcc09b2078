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
// Whether the sandbox's newest files exist only on this host, in the disk of `sandbox.vm`.
inline bool HasLocalDisk(const Sandbox& sandbox) {
  return HasVm(sandbox.state) || (sandbox.state == SandboxState::kStopped && !sandbox.vm.empty());
}
// Whether a sandbox in this state counts against the host's capacity.
bool HoldsCapacity(SandboxState state);

// The shortest run after a wake that asks for no lifetime.
inline constexpr Duration kShortestWake = 5min;

// Updates the fields that follow from a change of state, such as the end of the run and whether the
// next wake must boot. `next` has just left the state `before`, for `operation` if there is one.
void NoteRun(SandboxState before, const Operation* operation, Sandbox* next);
// Keeps the sandbox stopped. That ends its run, as a pause does, so no lifetime deletes its disk.
void Halt(Sandbox* stopped);
// When its lifetime's action is due, if that can happen in its present state.
std::optional<Timestamp> EndOf(const Sandbox& sandbox);

// An error that says which state the sandbox is in instead, and why.
Error NotRunning(const Sandbox& sandbox);
inline Result<> CheckNotFailed(const Sandbox& sandbox) {
  return sandbox.state == SandboxState::kFailed ? NotRunning(sandbox) : Ok();
}
// For a request that was under way when its sandbox left this worker.
Error Moved();

}  // namespace space::sandbox
