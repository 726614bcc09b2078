// Gives requests access to a sandbox's guest. That counts as use, and may wake the sandbox.
#pragma once

#include "guest_io/guest_handle.h"
#include "sandbox/state/registry.h"

namespace space::sandbox {

// How long a request waits for a sandbox's earlier operations, such as a wake.
inline constexpr Duration kWakeTimeout = 5min;
Error StillBusy();

class Guests {
 public:
  // Tells a running guest its variables, and clears Sandbox::variables_stale.
  using SendVariables = std::function<Async<>(EntryPtr)>;

  Guests(Registry* registry, runtime::Runtime* runtime, SendVariables send_variables)
      : registry_(registry), runtime_(runtime), send_variables_(std::move(send_variables)) {}

  // Waits for the operations that would cut the guest off, and wakes a sandbox that wakes on use.
  // With `only_files` it also reaches one that stays stopped, through a rescue VM.
  Async<guest_io::Guest> Open(OrgId org, SandboxId id, bool only_files);
  // Fails unless the sandbox is running, and does not count as use.
  Async<guest_io::Guest> OpenQuietly(OrgId org, SandboxId id);
  // Open fails from now on, because the host is shutting down.
  void Close() { closed_ = true; }

 private:
  Registry* registry_;
  runtime::Runtime* runtime_;
  SendVariables send_variables_;
  bool closed_ = false;
};

}  // namespace space::sandbox
