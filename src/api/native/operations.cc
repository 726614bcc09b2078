#include "api/native/disabled_orgs.h"
#include "api/native/route.h"
#include "api/native/views.h"

namespace space::api::native {
namespace {

json::value ResultOf(const Operation& operation) {
  if (operation.completed_at && !operation.children.empty()) {
    json::array results;
    for (const Child& child : operation.children) {
      results.push_back({{"sandbox_id", child.id.str()},
                         {"state", kSandboxStates(child.state)},
                         {"error", TextOrNull(child.error)}});
    }
    return {{"type", "fork"}, {"results", std::move(results)}};
  }
  if (operation.state != OperationState::kSucceeded) return nullptr;
  json::object result = {{"type", "sandbox"},
                         {"sandbox_id", operation.sandbox.str()},
                         {"state", kSandboxStates(operation.reached)},
                         {"action", kActions(operation.kind)}};
  if (operation.kind == OperationKind::kCheckpoint) {
    result.insert({{"snapshot_id", CheckpointIdOf(operation).str()},
                   {"snapshot_name", operation.arguments.checkpoint}});
  }
  return result;
}

json::object Describe(const Operation& operation) {
  return {{"id", operation.id.str()},
          {"kind", kOperationKinds(operation.kind)},
          {"state", kOperationStates(operation.state)},
          {"target_type", "sandbox"},
          {"target_id", operation.sandbox.str()},
          {"progress_message", nullptr},
          {"terminal_error_code", TextOrNull(operation.error_code)},
          {"terminal_error", TextOrNull(operation.error)},
          {"result", ResultOf(operation)},
          {"created_at", FormatTimestamp(operation.created_at)},
          {"started_at", FormatTimestamp(operation.created_at)},
          {"completed_at", TimeOrNull(operation.completed_at)},
          {"updated_at", FormatTimestamp(operation.completed_at.value_or(operation.created_at))}};
}

}  // namespace

Async<Reply> Accepted(Call* call, Async<Operation> submission) {
  CO_TRY_ASSIGN(Operation operation, co_await std::move(submission));
  if (const Deadline deadline = call->PreferredDeadline(); !Passed(deadline)) {
    CO_TRY_ASSIGN(operation, co_await call->services->sandboxes->GetOperation(
                                 call->org, operation.id, deadline));
  }
  Reply reply{202, {{"operation_id", operation.id.str()}, {"sandbox_id", operation.sandbox.str()}}};
  if (operation.state != OperationState::kRunning) reply.body["operation"] = Describe(operation);
  co_return reply;
}

Async<Reply> GetOperation(Call* call) {
  const std::optional<OperationId> id = OperationId::Parse(call->parameters.front());
  if (!id)
    co_return MakeError(ErrorKind::kNotFound, "no operation ", Quote(call->parameters.front()));
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  const Deadline deadline = call->PreferredDeadline();
  Result<Operation> operation = co_await sandboxes->GetOperation(call->org, *id, deadline);
  if (!operation && operation.error().kind == ErrorKind::kNotFound) {
    CO_TRY(co_await ActForOwnerOf(call, *id));
    operation = co_await sandboxes->GetOperation(call->org, *id, deadline);
  }
  if (!operation) co_return operation.error();
  co_return Reply{.body = Describe(*operation)};
}

}  // namespace space::api::native
