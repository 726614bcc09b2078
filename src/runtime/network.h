// Sandboxes' networks, as the lifecycle sees them.
#pragma once

#include "io/task.h"
#include "model/records.h"

namespace space::runtime {

class Network {
 public:
  virtual ~Network() = default;

  // Gives each new placeholder its text, and by default its secret's scope. An AWS key gets two.
  virtual Async<> BindPlaceholders(OrgId org, std::vector<policy::Placeholder>* placeholders) = 0;
  // Validates a spec before it is stored. A use of a secret that `replaced` also has is not checked
  // again, so that a deleted or narrowed secret never blocks a change. Gateways refuse such a use.
  virtual Async<> Check(OrgId org, NetworkSpec spec, policy::Document replaced) = 0;
  // For a stored spec, which may name a profile that the config no longer has.
  virtual Result<> CheckProfiles(const NetworkSpec& spec) const = 0;

  // These return once the gateway enforces the spec. After a failure it allows nothing.
  virtual Async<> Connect(OrgId org, SandboxId sandbox, VmId vm, NetworkSpec spec) = 0;
  virtual Async<> Change(SandboxId sandbox, NetworkSpec spec) = 0;
  // Call it once the VM has ended, and before the sandbox is connected to another.
  virtual Task<> Disconnect(SandboxId sandbox, VmId vm) = 0;
  // Zero if the gateway does not answer.
  virtual Task<uint64_t> BytesForwarded(SandboxId sandbox) = 0;
};

}  // namespace space::runtime
