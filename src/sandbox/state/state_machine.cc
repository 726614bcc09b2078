#include "sandbox/state/state_machine.h"

namespace space::sandbox {

std::optional<SandboxState> Next(SandboxState state, Event event) {
  using enum SandboxState;
  const auto to = [](SandboxState next, bool possible) {
    return possible ? std::optional(next) : std::nullopt;
  };
  const bool has_lived = HasVm(state) || IsAsleep(state) || state == kFailed;
  switch (event) {
    case Event::kUpdated: return to(state, has_lived || state == kCreating);
    case Event::kStarted: return to(kRunning, state == kCreating);
    case Event::kPaused: return to(kPaused, state == kRunning);
    case Event::kResumed: return to(kRunning, state == kPaused);
    case Event::kSuspended: return to(kSuspended, has_lived);
    case Event::kRestored: return to(kRunning, has_lived);
    case Event::kStopped: return to(kStopped, HasVm(state) || IsAsleep(state));
    case Event::kFailed:
      return to(kFailed, HasVm(state) || state == kStopped || state == kCreating);
    case Event::kDeleteRequested: return to(kDeleting, state != kDeleted);
    case Event::kReleased: return to(kDeleted, state == kDeleting);
  }
  return std::nullopt;
}

bool HoldsCapacity(SandboxState state) {
  return HasVm(state) || state == SandboxState::kCreating || state == SandboxState::kDeleting;
}

void NoteRun(SandboxState before, const Operation* operation, Sandbox* next) {
  const OperationArguments asked =
      operation != nullptr ? operation->arguments : OperationArguments();
  if (next->state != before) {
    next->state_reason.clear();
    next->halted = false;
  }
  if (next->state != SandboxState::kPaused && next->state != SandboxState::kSuspended)
    next->live_commands.reset();
  if (next->state == SandboxState::kStopped) {
    // The run continues after a boot, unless the sandbox was not running or is now asked to sleep.
    const bool sleeps = operation != nullptr && (operation->kind == OperationKind::kPause ||
                                                 operation->kind == OperationKind::kSuspend);
    next->displaced = !sleeps && (next->displaced || before == SandboxState::kRunning);
    if (sleeps || (before != SandboxState::kStopped && !next->displaced)) next->ends_at.reset();
    next->disk_only = false;
    next->machine.clear();
  }
  if (next->state == SandboxState::kSuspended && operation != nullptr) {
    if (operation->kind == OperationKind::kSuspend) next->disk_only = asked.boot_from_disk;
    if (operation->kind == OperationKind::kRollback) next->disk_only = false;
    if (operation->kind == OperationKind::kPause || operation->kind == OperationKind::kSuspend ||
        operation->kind == OperationKind::kRollback)
      next->displaced = false;
  }
  if (next->state != SandboxState::kRunning || before == SandboxState::kRunning) return;
  next->disk_only = false;
  // A move does not end a run.
  if (std::exchange(next->displaced, false) && asked.lifetime == 0ms) return;
  const Duration span = next->spec.lifetime.span;
  next->ends_at.reset();
  if (span == 0ms) return;
  next->ends_at = next->updated_at + (before == SandboxState::kCreating ? span
                                      : asked.lifetime > 0ms            ? asked.lifetime
                                                             : std::max(span, kShortestWake));
}

void Halt(Sandbox* stopped) {
  stopped->halted = true;
  stopped->displaced = false;
  stopped->ends_at.reset();
}

std::optional<Timestamp> EndOf(const Sandbox& sandbox) {
  const Lifetime& lifetime = sandbox.spec.lifetime;
  if (sandbox.state == SandboxState::kRunning || sandbox.state == SandboxState::kStopped)
    return sandbox.ends_at;
  if (sandbox.state != SandboxState::kFailed || lifetime.span == 0ms ||
      lifetime.action != EndAction::kDelete)
    return std::nullopt;
  return sandbox.ends_at.value_or(sandbox.created_at + lifetime.span);
}

Error NotRunning(const Sandbox& sandbox) {
  const std::string state(kSandboxStates(sandbox.state));
  const std::string& why =
      sandbox.state == SandboxState::kFailed ? sandbox.failure : sandbox.state_reason;
  return MakeError(
             ErrorKind::kConflict, "the sandbox is not running: its state is ", state,
             why.empty() ? "" : ", because " + why,
             std::string_view(sandbox.halted ? ". Its files are kept; restart it to boot it" : ""))
      .Because(reason::kSandboxNotRunning)
      .With("state", state);
}

Error Moved() {
  return MakeError(ErrorKind::kUnavailable, "the sandbox has moved to another worker; try again");
}

}  // namespace space::sandbox
