// The states of a sandbox, and what moves it between them.
//
//   creating --> running --> failed
//       |  \________|_________^ |
//       v           v           v
//       +-----> deleting <------+     deleting --> deleted
#pragma once

#include <optional>

#include "store/records.h"
#include "store/sandbox_table.h"

namespace space::sandbox {

enum class Event : uint8_t {
  kStarted,  // Its VM is ready for commands.
  kFailed,   // Its VM could not start, or has ended by itself.
  kDeleteRequested,
  kReleased,  // Nothing of it is left on the host.
};

struct Transition {
  SandboxState state = SandboxState::kCreating;
  std::optional<store::Outcome> ends;  // The operations that it completes.
};

// Nothing if the event has no effect in this state, as when a start ends after a delete began.
std::optional<Transition> Next(SandboxState state, Event event);

// Whether a sandbox in this state counts against the host's capacity.
bool HoldsCapacity(SandboxState state);

}  // namespace space::sandbox
