#include "egress/networks.h"

#include <algorithm>
#include <ranges>

#include "base/crypto.h"
#include "base/log.h"

namespace space::egress {
namespace {

// One place where a policy puts a secret.
struct HeaderUse {
  std::string secret;
  policy::Scope scope;
  std::string field;
  bool takes_unbound = false;

  bool Covers(const HeaderUse& other) const {
    return secret == other.secret && takes_unbound == other.takes_unbound &&
           scope.CheckCovers(other.scope);
  }
};

std::vector<HeaderUse> UsesIn(const policy::Document& document) {
  std::vector<HeaderUse> uses;
  for (size_t index = 0; const policy::HeaderRule& rule : document.header_rules) {
    const std::string field = StrCat("network_credential_rules[", index++, ']');
    for (const policy::HeaderBinding& binding : rule.bindings)
      uses.push_back({binding.secret, {{rule.to}, {binding.header}}, field});
  }
  for (const policy::HostHeaders& rule : document.host_headers) {
    // Secrets never go over plain HTTP, so a rule with no port needs a secret bound only to 443.
    policy::Destination to = rule.to;
    if (to.ports.empty()) to.ports = {443};
    const std::string field = StrCat("the headers for ", rule.to.ToString());
    for (const policy::HeaderValue& value : rule.headers) {
      for (const policy::HeaderPiece& piece : value.pieces) {
        if (!piece.secret.empty())
          uses.push_back({piece.secret, {{to}, {value.header}}, field, true});
      }
    }
  }
  return uses;
}

// The secret, if it exists and may go wherever `use` says.
Async<Secret> Covering(Secrets* secrets, OrgId org, std::string name, policy::Scope use,
                       std::string field, bool takes_unbound = false) {
  Result<Secret> secret = co_await secrets->Get(std::move(org), name);
  if (!secret && secret.error().kind != ErrorKind::kNotFound) co_return secret;
  const Result<> covered = !secret ? MakeError(ErrorKind::kNotFound, "does not exist")
                           : secret->is_unbound() && !takes_unbound
                               ? MakeError(ErrorKind::kForbidden, "has no hosts; give it some")
                               : secret->CheckCovers(use);
  if (covered) co_return secret;
  co_return FieldError(ErrorKind::kSchema, field, "the secret ", name, ' ',
                       covered.error().message);
}

// An AWS key needs two. `asked` is empty unless the user chose a name.
std::vector<std::string> VariablesFor(const Secret& secret, const std::string& asked) {
  if (secret.kind != policy::SecretKind::kAws) return {asked.empty() ? secret.name : asked};
  const std::string stem = asked.empty() ? "AWS" : asked;
  return {stem + "_ACCESS_KEY_ID", stem + "_SECRET_ACCESS_KEY"};
}

Task<> Logging(Async<> task) { LogIfFailed(co_await std::move(task), "updating a gateway"); }

}  // namespace

std::set<std::string> SecretsOf(const NetworkSpec& spec) {
  std::set<std::string> names;
  for (const policy::Placeholder& placeholder : spec.placeholders) names.insert(placeholder.secret);
  for (const HeaderUse& use : UsesIn(spec.policy)) names.insert(use.secret);
  return names;
}

Async<> Networks::BindPlaceholders(OrgId org, std::vector<policy::Placeholder>* placeholders) {
  std::vector<policy::Placeholder> bound;
  for (size_t index = 0; policy::Placeholder placeholder : *placeholders) {
    const std::string field = StrCat("secrets[", index++, ']');
    CO_TRY_ASSIGN(const Secret secret,
                  co_await Covering(secrets_, org, placeholder.secret, placeholder.scope, field));
    placeholder.scope.FillFrom(secret.scope);
    for (std::string& variable : VariablesFor(secret, placeholder.env)) {
      if (!policy::IsVariableName(variable))
        co_return FieldError(ErrorKind::kSchema, field + ".env", Quote(variable),
                             " is not a variable's name; give one");
      bound.push_back({secret.name, std::move(variable), secret.PlaceholderOf(RandomBytes(16)),
                       placeholder.scope});
    }
  }
  *placeholders = std::move(bound);
  co_return policy::CheckPlaceholders(*placeholders);
}

Async<> Networks::Check(OrgId org, NetworkSpec spec, policy::Document replaced) {
  CO_TRY(Compile(spec));
  if (SecretsOf(spec).size() > policy::kMaxSecrets)
    co_return MakeError(ErrorKind::kSchema, "a sandbox can use at most ", policy::kMaxSecrets,
                        " secrets");
  const std::vector<HeaderUse> kept = UsesIn(replaced);
  for (const HeaderUse& use : UsesIn(spec.policy)) {
    if (std::ranges::any_of(kept, [&use](const HeaderUse& each) { return each.Covers(use); }))
      continue;
    CO_TRY_ASSIGN(const Secret secret, co_await Covering(secrets_, org, use.secret, use.scope,
                                                         use.field, use.takes_unbound));
    if (secret.kind == policy::SecretKind::kAws) {
      co_return FieldError(ErrorKind::kSchema, use.field, "the secret ", use.secret,
                           " is an AWS key, which only signs; give it to the sandbox instead");
    }
  }
  co_return Ok();
}

Result<> Networks::CheckProfiles(const NetworkSpec& spec) const { return Compile(spec).status(); }

Async<gateway::Settings> Networks::SettingsFor(OrgId org, NetworkSpec spec) {
  gateway::Settings settings{
      {}, spec.placeholders, spec.policy.header_rules, {}, spec.policy.host_headers};
  CO_TRY_ASSIGN(settings.policy, Compile(spec));
  for (const std::string& name : SecretsOf(spec)) {
    CO_TRY_ASSIGN(std::optional<gateway::Secret> secret, co_await secrets_->ForGateway(org, name));
    if (secret) settings.secrets.push_back(std::move(*secret));
  }
  co_return settings;
}

// The policy and the secrets are read under the lock, so the last call applies the latest of both.
Async<> Networks::Apply(ConnectedPtr connected) {
  const Semaphore::Permit lock = co_await connected->applying.Acquire(kNever);
  if (connected->ended) co_return Ok();
  Result<gateway::Settings> settings = co_await SettingsFor(connected->org, connected->spec);
  if (!settings) {
    std::ignore = co_await gateways_->Configure(connected->vm, {});
    // Retry after a database failure. A profile that is missing from the config will not come back.
    if (settings.error().kind != ErrorKind::kSchema) tasks_.Spawn(ApplyLater(connected));
    co_return settings.error().In("the sandbox has no network");
  }
  connected->open = settings->policy.AllowsAnything();
  const auto is_fetched = [](const gateway::Secret& secret) { return secret.value.empty(); };
  if (std::ranges::any_of(settings->secrets, is_fetched) &&
      !std::exchange(connected->supplying, true))
    tasks_.Spawn(SupplySecrets(connected));
  co_return co_await gateways_->Configure(connected->vm, std::move(*settings));
}

Task<> Networks::ApplyLater(ConnectedPtr connected) {
  co_await Sleep(5s);
  co_await Logging(Apply(std::move(connected)));
}

Async<> Networks::Connect(OrgId org, SandboxId sandbox, VmId vm, NetworkSpec spec) {
  logs_->Begin(org, sandbox, vm);
  return Apply(connected_[sandbox] =
                   ConnectedPtr(new Connected{std::move(org), std::move(vm), std::move(spec)}));
}

Async<> Networks::Change(SandboxId sandbox, NetworkSpec spec) {
  const auto found = connected_.find(sandbox);
  if (found == connected_.end()) co_return Ok();
  found->second->spec = std::move(spec);
  co_return co_await Apply(found->second);
}

Async<> Networks::SecretChanged(OrgId org, std::string name) {
  co_await ReadSecretAgain(org, name);
  if (!spread_) co_return Ok();
  co_return co_await spread_(std::move(org), std::move(name));
}

Task<> Networks::ReadSecretAgain(OrgId org, std::string name) {
  TaskGroup applying(co_await asio::this_coro::executor);
  for (const auto& [sandbox, connected] : connected_) {
    if (connected->org != org) continue;
    const std::set<std::string> used = SecretsOf(connected->spec);
    if (name.empty() ? !used.empty() : used.contains(name))
      applying.Spawn(Logging(Apply(connected)));
  }
  co_await applying.Join();
}

template <typename Answer>
Task<> Networks::Deliver(VmId vm, Task<Answer> answer, Semaphore::Permit turn) {
  Answer message = co_await std::move(answer);
  std::ignore = co_await gateways_->Call(std::move(vm), std::move(message), After(5s));
  turn.reset();
}

Task<> Networks::SupplySecrets(ConnectedPtr connected) {
  const OrgId& org = connected->org;
  const VmId& vm = connected->vm;
  while (!connected->ended) {
    Result<gateway::News> news = co_await gateways_->Call(vm, gateway::AwaitNews{}, kNever);
    if (!news) {
      co_await Sleep(500ms);
      continue;
    }
    // A gateway gets only its own sandbox's secrets, whatever it asks for.
    for (gateway::Want& want : news->wanted_secrets | std::views::take(policy::kMaxSecrets)) {
      Semaphore::Permit turn = co_await connected->answering.Acquire(kNever);
      if (SecretsOf(connected->spec).contains(want.secret))
        tasks_.Spawn(Deliver(vm, supply_->Fetch(org, std::move(want)), std::move(turn)));
    }
    if (std::optional<gateway::TokenRequest>& request = news->token_request) {
      Semaphore::Permit turn = co_await connected->answering.Acquire(kNever);
      if (std::ranges::count(connected->spec.placeholders, request->secret,
                             &policy::Placeholder::secret) > 0)
        tasks_.Spawn(Deliver(vm, supply_->Answer(org, std::move(*request)), std::move(turn)));
    }
    co_await Sleep(10ms);
  }
}

Task<> Networks::Disconnect(SandboxId sandbox, VmId vm) {
  const auto found = connected_.find(sandbox);
  if (found != connected_.end() && found->second->vm == vm) {
    const ConnectedPtr connected = found->second;
    const Semaphore::Permit lock = co_await connected->applying.Acquire(kNever);
    if (!std::exchange(connected->ended, true)) {
      // This ends its connections, which puts their last bytes in the log.
      if (connected->open) std::ignore = co_await gateways_->Configure(vm, {});
      co_await logs_->End(sandbox);
      connected_.erase(sandbox);
    }
  }
  co_await gateways_->Remove(std::move(vm));
}

Task<uint64_t> Networks::BytesForwarded(SandboxId sandbox) {
  co_return (co_await ReadCounters(std::move(sandbox)))
      .value_or(gateway::Counters())
      .bytes_forwarded;
}

Task<std::optional<gateway::Counters>> Networks::ReadCounters(SandboxId sandbox) {
  const auto found = connected_.find(sandbox);
  if (found == connected_.end()) co_return std::nullopt;
  const auto status = co_await gateways_->Call(found->second->vm, gateway::GetStatus{}, After(5s));
  co_return status ? std::optional(status->counters) : std::nullopt;
}

}  // namespace space::egress
