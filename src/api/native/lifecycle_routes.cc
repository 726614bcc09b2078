// Pausing, suspending, waking, forking and rewinding, and the checkpoints that there are.
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"

namespace space::api::native {
namespace {

template <OperationKind kKind>
Async<Reply> Submit(Call* call) {
  CO_TRY_ASSIGN(OperationArguments arguments, ParseOperation(kKind, call->body));
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  co_return co_await Accepted(call, call->services->sandboxes->Submit(call->org, call->request, id,
                                                                      kKind, std::move(arguments)));
}

Async<Reply> SaveTemplate(Call* call) {
  CO_TRY_ASSIGN(OperationArguments arguments, ParseSaveTemplate(call->body));
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  co_return co_await Accepted(
      call, call->services->sandboxes->Submit(call->org, call->request, id,
                                              OperationKind::kCheckpoint, std::move(arguments)));
}

template <bool kEnabled>
Async<Reply> SetRolling(Call* call) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  const ObjectReader fields(call->body);
  std::optional<Rolling> rolling;
  if (kEnabled) rolling = ReadRolling(fields, sandboxes->options().checkpoints.rolling);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  co_return co_await Accepted(call, sandboxes->SetRolling(call->org, call->request, id, rolling));
}

json::object Describe(const Checkpoint& checkpoint, const Sandbox& sandbox) {
  return {{"id", checkpoint.id.str()},
          {"sandbox_id", checkpoint.sandbox.str()},
          {"label", checkpoint.name},
          {"snapshot_type", "full"},
          {"state", "ready"},
          {"retention_tier", checkpoint.rolling ? "rolling" : "manual"},
          {"size_bytes", checkpoint.stored_bytes},
          {"resources", ShapeToJson(sandbox.spec.shape)},
          {"template", sandbox.spec.template_reference},
          {"template_digest", sandbox.template_digest},
          {"failure_reason", nullptr},
          {"created_at", FormatTimestamp(checkpoint.created_at)}};
}

Async<Reply> ListCheckpoints(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "snapshots"));
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY_ASSIGN(std::vector<Checkpoint> found,
                co_await call->services->sandboxes->checkpoints().List(call->org, sandbox.id,
                                                                       page.after, page.limit + 1));
  co_return page.Respond(
      *call, std::move(found), [&](const Checkpoint& each) { return Describe(each, sandbox); },
      [](const Checkpoint& each) { return each.id.str(); });
}

Result<std::string> NameOf(const Call& call) {
  const std::string& name = call.parameters.back();
  if (IsCheckpointName(name)) return name;
  return MakeError(ErrorKind::kNotFound, "the sandbox has no checkpoint ", Quote(name));
}

Async<Reply> GetCheckpoint(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
  CO_TRY_ASSIGN(const std::string name, NameOf(*call));
  CO_TRY_ASSIGN(
      const Checkpoint checkpoint,
      co_await call->services->sandboxes->checkpoints().GetIn(call->org, sandbox.id, name));
  co_return Reply{.body = Describe(checkpoint, sandbox)};
}

Async<Reply> DeleteCheckpoint(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(const std::string name, NameOf(*call));
  CO_TRY(co_await call->services->sandboxes->checkpoints().Delete(call->org, id, name));
  co_return Acknowledged();
}

}  // namespace

std::vector<Route> LifecycleRoutes() {
  using enum OperationKind;
  return {
      {"POST /v1/sandboxes/{id}:pause", Submit<kPause>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:suspend", Submit<kSuspend>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:wake", Submit<kWake>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:resume", Submit<kWake>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:restore", Submit<kWake>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:restart", Submit<kRestart>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:checkpoint", Submit<kCheckpoint>, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}:save_template", SaveTemplate, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}:rollback", Submit<kRollback>, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}:fork", Submit<kFork>, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:enable_snapshots", SetRolling<true>, kMember, kSandbox, kJson,
       kSameRequest},
      {"POST /v1/sandboxes/{id}:disable_snapshots", SetRolling<false>, kMember, kSandbox, kJson,
       kSameRequest},
      {"GET /v1/sandboxes/{id}/snapshots?limit&cursor", ListCheckpoints, kViewer, kSandbox, kNoBody,
       kRunsAgain},
      {"GET /v1/sandboxes/{id}/snapshots/{snapshot}", GetCheckpoint, kViewer, kSandbox, kNoBody,
       kRunsAgain},
      {"DELETE /v1/sandboxes/{id}/snapshots/{snapshot}", DeleteCheckpoint, kMember, kSandbox, kJson,
       kSameReply},
  };
}

}  // namespace space::api::native
