#include "sandbox/lifecycle.h"

namespace space::sandbox {

std::optional<Transition> Next(SandboxState state, Event event) {
  using enum SandboxState;
  const auto ending_creation = [state](OperationState outcome) {
    return state == kCreating ? std::optional(store::Outcome{OperationKind::kCreate, outcome})
                              : std::nullopt;
  };
  switch (event) {
    case Event::kStarted:
      if (state != kCreating) break;
      return Transition{kRunning, ending_creation(OperationState::kSucceeded)};
    case Event::kFailed:
      if (state != kCreating && state != kRunning) break;
      return Transition{kFailed, ending_creation(OperationState::kFailed)};
    case Event::kDeleteRequested:
      if (state == kDeleted) break;
      return Transition{kDeleting, ending_creation(OperationState::kCanceled)};
    case Event::kReleased:
      if (state != kDeleting) break;
      return Transition{kDeleted, {{OperationKind::kDelete, OperationState::kSucceeded}}};
  }
  return std::nullopt;
}

bool HoldsCapacity(SandboxState state) {
  return state != SandboxState::kFailed && state != SandboxState::kDeleted;
}

}  // namespace space::sandbox
