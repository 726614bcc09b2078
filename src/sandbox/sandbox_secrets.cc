// Giving secrets to a sandbox that exists, and taking them from it.
#include "sandbox/sandboxes.h"

namespace space::sandbox {
namespace {

using Placeholders = std::vector<policy::Placeholder>;

Environment VariablesOf(const Placeholders& placeholders) {
  Environment variables;
  for (const policy::Placeholder& each : placeholders) variables[each.env] = each.text;
  return variables;
}

// `given` takes the place of the sandbox's earlier uses of the secret.
Placeholders Replaced(const Placeholders& before, const std::string& secret, Placeholders given) {
  Placeholders after;
  for (const policy::Placeholder& earlier : before) {
    if (earlier.secret != secret) after.push_back(earlier);
    // Running programs hold the earlier text.
    for (policy::Placeholder& each : given) {
      if (earlier.secret == secret && earlier.env == each.env) each.text = earlier.text;
    }
  }
  after.insert(after.end(), given.begin(), given.end());
  return after;
}

}  // namespace

Async<> Sandboxes::SetSecret(OrgId org, SandboxId id, std::string secret,
                             std::optional<policy::Placeholder> use) {
  CO_TRY_ASSIGN(const EntryPtr entry, co_await registry_.FindCreated(org, id));
  const Sandbox& sandbox = entry->sandbox;
  runtime::Network& network = runtime_->network();
  Placeholders given;
  if (use) {
    Placeholders kept;
    if (use->env.empty()) {
      std::ranges::copy_if(sandbox.spec.network.placeholders, std::back_inserter(kept),
                           [&](const policy::Placeholder& each) { return each.secret == secret; });
    }
    if (!kept.empty()) use->env = kept.front().env;
    given = {std::move(*use)};
    CO_TRY(co_await network.BindPlaceholders(org, &given));
    // Unless another variable is named, those that it has stay, and only their scope changes.
    for (policy::Placeholder& each : kept) each.scope = given.front().scope;
    if (!kept.empty()) given = std::move(kept);
    CO_TRY_ASSIGN(const Environment own, co_await keys_->OpenEnvironment(org, sandbox.spec.env));
    for (const policy::Placeholder& each : given) {
      if (own.contains(each.env))
        co_return FieldError(ErrorKind::kSchema, "env", "the sandbox already has a variable ",
                             each.env);
    }
    const NetworkSpec& now = sandbox.spec.network;
    CO_TRY(co_await network.Check(org, {now.policy, Replaced(now.placeholders, secret, given)},
                                  now.policy));
  }
  Placeholders after;
  const auto check = [&](const Sandbox& next) {
    if (next.state == SandboxState::kCreating || next.state == SandboxState::kDeleting)
      return Result<>(NotRunning(next));
    after = Replaced(next.spec.network.placeholders, secret, given);
    return policy::CheckPlaceholders(after);
  };
  const auto edit = [&](Sandbox& next) {
    Placeholders& placeholders = next.spec.network.placeholders;
    next.variables_stale |= VariablesOf(placeholders) != VariablesOf(after);
    placeholders = after;
  };
  CO_TRY(co_await registry_.Commit(entry, {.edit = edit, .check = check}));
  CO_TRY(co_await network.Change(id, sandbox.spec.network));
  co_await registry_.Persist();  // A power cut must not bring back a secret that was taken.
  // If the guest cannot be told now, it is told before its next use.
  if (sandbox.variables_stale && co_await guests_.OpenQuietly(org, id))
    std::ignore = co_await SendVariables(entry);
  co_return Ok();
}

Async<> Sandboxes::SendVariables(EntryPtr entry) {
  const Sandbox sandbox = entry->sandbox;
  CO_TRY_ASSIGN(Environment env, co_await operations_.EnvironmentOf(&sandbox));
  CO_TRY(co_await runtime_->SetEnvironment(sandbox.vm, sandbox.id, std::move(env)));
  // Another change may have come meanwhile, and its variables may have been sent before these.
  const auto edit = [&](Sandbox& next) {
    next.variables_stale = VariablesOf(next.spec.network.placeholders) !=
                           VariablesOf(sandbox.spec.network.placeholders);
  };
  co_return co_await registry_.Commit(entry, {.edit = edit});
}

}  // namespace space::sandbox
