#include "api/steps/lifecycle.h"

namespace space::api {

SandboxSpec DefaultSpec(const Call& call) {
  const sandbox::SandboxesOptions& options = call.services->sandboxes->options();
  return {.idle_timeout = options.idle_timeout, .rolling = options.checkpoints.rolling};
}

Async<SandboxSpec> DefaultSpecOf(const Call* call, std::string reference) {
  sandbox::TemplateTags& tags = call->services->sandboxes->tags();
  CO_TRY(co_await tags.RefreshFor(call->org, reference));
  SandboxSpec spec = DefaultSpec(*call);
  spec.shape = tags.DefaultShapeOf(call->org, reference);
  co_return spec;
}

Async<Operation> AwaitSubmitted(const Call* call, Operation operation, Duration timeout) {
  constexpr Duration kClientCheck = 250ms;
  const Deadline deadline = After(timeout);
  while (operation.state == OperationState::kRunning && !Passed(deadline) &&
         !call->exchange->ClientHasClosed()) {
    CO_TRY_ASSIGN(operation, co_await call->services->sandboxes->GetOperation(
                                 call->org, operation.id, After(kClientCheck)));
  }
  co_return operation;
}

Async<Operation> AwaitOperation(const Call* call, Async<Operation> submission, Duration timeout) {
  CO_TRY_ASSIGN(Operation operation, co_await std::move(submission));
  co_return co_await AwaitSubmitted(call, std::move(operation), timeout);
}

Async<Operation> AwaitNewSandboxes(const Call* call, Async<Operation> submission,
                                   Duration timeout) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(Operation operation, co_await std::move(submission));
  const bool creates = operation.kind == OperationKind::kCreate;
  const Result<Operation> awaited = co_await AwaitSubmitted(call, operation, timeout);
  if (!awaited && creates && call->fresh) co_await DeleteUnclaimed(sandboxes, operation);
  CO_TRY_ASSIGN(operation, awaited);
  // After a retry they stay, because an earlier try may have told the client the ids.
  const bool abandoned = call->fresh && call->exchange->ClientHasClosed();
  // A fork's children are known only once it has ended.
  if (abandoned && !creates) {
    CO_TRY_ASSIGN(operation,
                  co_await sandboxes->GetOperation(call->org, operation.id, After(timeout)));
  }
  if (abandoned || (creates && operation.state == OperationState::kFailed))
    co_await DeleteUnclaimed(sandboxes, operation);
  co_return operation;
}

Error FailureOf(const Operation& operation) {
  const std::string& code = operation.error_code;
  return MakeError(code == "capacity_unavailable" ? ErrorKind::kCapacity
                   : code == "no_space"           ? ErrorKind::kNoSpace
                   : code == "quota_exceeded"     ? ErrorKind::kExhausted
                                                  : ErrorKind::kInternal,
                   operation.error);
}

Task<> DeleteUnclaimed(sandbox::Sandboxes* sandboxes, Operation operation) {
  if (operation.kind == OperationKind::kCreate) operation.children = {{operation.sandbox}};
  for (const Child& made : operation.children) {
    const Result<Operation> deleted =
        co_await sandboxes->Delete(operation.org, RequestId::New(), made.id);
    if (!deleted && deleted.error().kind != ErrorKind::kNotFound)
      LogIfFailed(deleted, "deleting ", made.id.str(), ", which no client knows of");
  }
}

}  // namespace space::api
