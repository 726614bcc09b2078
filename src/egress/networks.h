// Turns a sandbox's stored policy and its organisation's secrets into its gateway's settings, and
// keeps them so while either changes.
#pragma once

#include "egress/network_logs.h"
#include "egress/questions.h"
#include "egress/secret_supply.h"
#include "runtime/network.h"

namespace space::egress {

// The names of those that its placeholders and its policy use.
std::set<std::string> SecretsOf(const NetworkSpec& spec);

class Networks final : public runtime::Network {
 public:
  // Makes the other workers of a cluster call ReadSecretAgain. Null on one machine.
  using Spread = std::function<Async<>(OrgId, std::string)>;

  Networks(const Executor& executor, Gateways* gateways, Secrets* secrets, SecretSupply* supply,
           NetworkLogs* logs, policy::Profiles profiles, Spread spread)
      : gateways_(gateways),
        secrets_(secrets),
        supply_(supply),
        logs_(logs),
        profiles_(std::move(profiles)),
        spread_(std::move(spread)),
        tasks_(executor) {}

  Async<> BindPlaceholders(OrgId org, std::vector<policy::Placeholder>* placeholders) override;
  Async<> Check(OrgId org, NetworkSpec spec, policy::Document replaced) override;
  Result<> CheckProfiles(const NetworkSpec& spec) const override;
  Async<> Connect(OrgId org, SandboxId sandbox, VmId vm, NetworkSpec spec) override;
  Async<> Change(SandboxId sandbox, NetworkSpec spec) override;
  Task<> Disconnect(SandboxId sandbox, VmId vm) override;
  Task<uint64_t> BytesForwarded(SandboxId sandbox) override;

  const policy::Profiles& operators_profiles() const { return profiles_; }
  Questions QuestionsOf(const SandboxId& sandbox) const {
    const auto found = connected_.find(sandbox);
    return {gateways_, found == connected_.end() ? std::nullopt : std::optional(found->second->vm)};
  }
  Result<policy::Policy> Compile(const NetworkSpec& spec) const {
    return policy::Compile(spec.policy, profiles_, !spec.placeholders.empty());
  }
  // Returns once every gateway that uses the secret has the change, on other workers too.
  Async<> SecretChanged(OrgId org, std::string name);
  // The same on this host alone. With no name, for every sandbox that uses any secret.
  Task<> ReadSecretAgain(OrgId org, std::string name);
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
    Semaphore answering{8};  // Its gateway's requests for secrets and tokens.
  };
  using ConnectedPtr = std::shared_ptr<Connected>;

  Async<gateway::Settings> SettingsFor(OrgId org, NetworkSpec spec);
  Async<> Apply(ConnectedPtr connected);
  Task<> ApplyLater(ConnectedPtr connected);
  Task<> SupplySecrets(ConnectedPtr connected);
  template <typename Answer>
  Task<> Deliver(VmId vm, Task<Answer> answer, Semaphore::Permit turn);

  Gateways* gateways_;
  Secrets* secrets_;
  SecretSupply* supply_;
  NetworkLogs* logs_;
  policy::Profiles profiles_;
  std::map<SandboxId, ConnectedPtr> connected_;
  Spread spread_;
  TaskGroup tasks_;
};

}  // namespace space::egress
