// Turns a sandbox's stored policy and its organisation's secrets into its gateway's settings, and
// keeps them so while either changes.
#pragma once

#include "egress/network_logs.h"
#include "egress/secrets.h"
#include "model/records.h"

namespace space::egress {

class Networks {
 public:
  Networks(const Executor& executor, Gateways* gateways, Secrets* secrets, NetworkLogs* logs,
           policy::Profiles profiles)
      : gateways_(gateways),
        secrets_(secrets),
        logs_(logs),
        profiles_(std::move(profiles)),
        tasks_(executor) {}

  // For a new sandbox: gives each placeholder its text, and the scope that was left to the secret.
  Async<> BindPlaceholders(OrgId org, std::vector<policy::Placeholder>* placeholders);
  // Says what is wrong with it, before it is stored. A use of a secret that `replaced` has too is
  // not checked again, so a secret that was deleted or narrowed never stands in the way of a
  // change. Gateways refuse such a use.
  Async<> Check(OrgId org, NetworkSpec spec, policy::Document replaced = {});
  Result<policy::Policy> Compile(const NetworkSpec& spec) const {
    return policy::Compile(spec.policy, profiles_, !spec.placeholders.empty());
  }

  // Each of these returns once the gateway enforces it. After a failure, nothing is allowed.
  Async<> Connect(OrgId org, SandboxId sandbox, VmId vm, NetworkSpec spec);
  Async<> Change(SandboxId sandbox, NetworkSpec spec);
  // For every sandbox that uses it, also on other workers.
  Async<> SecretChanged(OrgId org, std::string name);
  // The same on this host alone. With no name, for every sandbox that uses any.
  Task<> ReadSecretAgain(OrgId org, std::string name);
  // For a worker of a cluster: how to have the others do that.
  using Spread = std::function<Async<>(OrgId, std::string)>;
  void Join(Spread spread) { spread_ = std::move(spread); }

  // Once its VM has ended, and before it is connected to another.
  Task<> Disconnect(SandboxId sandbox, VmId vm);
  // Nothing if its gateway does not answer.
  Task<std::optional<gateway::Counters>> ReadCounters(SandboxId sandbox);

 private:
  struct Connected {
    OrgId org;
    VmId vm;
    NetworkSpec spec;
    bool open = false;
    bool supplying = false;
    bool ended = false;
    Semaphore applying{1};
  };
  using ConnectedPtr = std::shared_ptr<Connected>;

  Async<gateway::Settings> SettingsFor(OrgId org, NetworkSpec spec);
  Async<> Apply(ConnectedPtr connected);
  Task<> ApplyLater(ConnectedPtr connected);
  Task<> SupplySecrets(ConnectedPtr connected);

  Gateways* gateways_;
  Secrets* secrets_;
  NetworkLogs* logs_;
  policy::Profiles profiles_;
  std::map<SandboxId, ConnectedPtr> connected_;
  Spread spread_;
  TaskGroup tasks_;
};

}  // namespace space::egress
