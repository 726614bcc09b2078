#include "api/native/disabled_orgs.h"

#include "api/orgs/org_remover.h"

namespace space::api::native {
namespace {

bool IsOperators(const Call& call) { return call.principal.key.role == Role::kOperator; }

Async<> ActFor(Call* call, Async<std::optional<OrgId>> lookup) {
  CO_TRY_ASSIGN(const std::optional<OrgId> org, co_await std::move(lookup));
  if (org) call->org = call->exchange->trace().affected = *org;
  co_return Ok();
}

}  // namespace

Async<> ActForOwnerOf(Call* call, SandboxId sandbox) {
  if (!IsOperators(*call) || call->services->sandboxes->Get(call->org, sandbox)) co_return Ok();
  co_return co_await ActFor(call, call->services->org_remover->table().DisabledOwnerOf(sandbox));
}

Async<> ActForOwnerOf(Call* call, OperationId operation) {
  if (!IsOperators(*call)) co_return Ok();
  co_return co_await ActFor(call, call->services->org_remover->table().DisabledOwnerOf(operation));
}

Async<> ActForNamedOrg(Call* call) {
  const std::string name = call->Query("org").value_or(call->principal.org.name);
  if (name == call->principal.org.name) co_return Ok();
  if (!IsOperators(*call))
    co_return MakeError(ErrorKind::kForbidden, "only an operator can act on another organisation");
  CO_TRY_ASSIGN(const Org org, co_await call->services->keys->GetOrg(name));
  if (!org.disabled) {
    co_return MakeError(ErrorKind::kForbidden, "the organisation ", org.name,
                        " is not disabled, so only its own keys see its sandboxes");
  }
  call->org = org.id;
  co_return Ok();
}

}  // namespace space::api::native
