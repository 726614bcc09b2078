// Making, saving, copying, showing and deleting sandboxes.
#include "api/mcp/tool.h"
#include "api/preview/credentials.h"
#include "api/preview/hosts.h"
#include "api/request/request_fields.h"
#include "api/steps/lifecycle.h"

namespace space::api::mcp {
namespace {

// Many clients give up on a call after a minute, and the id must reach them before.
constexpr Duration kCreateTimeout = 45s;
constexpr Duration kOperationTimeout = 10min;
constexpr int64_t kMaxForks = 16;

Result<> OutcomeOf(const Operation& operation) {
  if (operation.state == OperationState::kSucceeded) return Ok();
  if (operation.state == OperationState::kRunning)
    return MakeError(ErrorKind::kTimeout, "the ", kActions(operation.kind), " is still under way");
  return MakeError(ErrorKind::kConflict, "the ", kActions(operation.kind), " did not succeed: ",
                   operation.error.empty() ? "the sandbox was deleted" : operation.error);
}

Async<Operation> Submit(Call* call, OperationKind kind, OperationArguments arguments) {
  Async<Operation> submission = call->services->sandboxes->Submit(
      call->org, call->request, call->sandbox.id, kind, std::move(arguments));
  return (kind == OperationKind::kFork ? AwaitNewSandboxes : AwaitOperation)(
      call, std::move(submission), kOperationTimeout);
}

Error Cancelled() { return MakeError(ErrorKind::kConflict, "the call was cancelled"); }

// What a model needs to know of its terms. `bound` has the variables that its secrets really got.
json::object Describe(const SandboxSpec& spec, const NetworkSpec& bound) {
  const policy::Document& policy = spec.network.policy;
  json::array allowed;
  if (policy.default_allow) allowed.emplace_back("any public host");
  for (const policy::Destination& each : policy.egress.allow) allowed.emplace_back(each.ToString());
  for (const std::string& name : policy.profiles) allowed.emplace_back("the profile " + name);
  if (policy.ask) allowed.emplace_back("any other public host, if a person agrees while you wait");
  json::array variables;
  for (const policy::Placeholder& each : bound.placeholders) variables.emplace_back(each.env);
  return {{"template", spec.template_reference},
          {"memory_mib", spec.shape.memory_mib},
          {"network_allows", std::move(allowed)},
          {"secret_variables", std::move(variables)}};
}

Async<Reply> Create(Call* call) {
  CO_TRY(ObjectReader(call->arguments).Finish());
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  std::string name = call->terms.template_name();
  if (name.empty()) {
    const bool built =
        call->services->worker->templates().Find(runtime::kInterpreterTemplate).has_value();
    name = built ? runtime::kInterpreterTemplate : runtime::kBaseTemplate;
  }
  CO_TRY_ASSIGN(const SandboxSpec defaults, co_await DefaultSpecOf(call, name));
  // The terms alone set the policy, so the template's default is left out.
  sandbox::Creation creation;
  CO_TRY_ASSIGN(creation.spec, call->terms.ToSpec(defaults));
  creation.spec.template_reference = name;
  const SandboxSpec asked = creation.spec;
  CO_TRY_ASSIGN(
      const Operation operation,
      co_await AwaitNewSandboxes(
          call, sandboxes->Create(call->org, call->request, std::move(creation)), kCreateTimeout));
  call->sandbox.id = operation.sandbox;
  const bool starting = operation.state == OperationState::kRunning;
  if (!starting) CO_TRY(OutcomeOf(operation));
  if (call->cancelled()) co_return Cancelled();
  json::object data = Describe(
      asked, sandboxes->Get(call->org, operation.sandbox).value_or(Sandbox()).spec.network);
  data.insert({{"sandbox", operation.sandbox.str()}, {"state", starting ? "creating" : "running"}});
  co_return Reply{.data = std::move(data)};
}

Async<Reply> SaveCheckpoint(Call* call) {
  ObjectReader fields(call->arguments);
  OperationArguments arguments{.checkpoint = ReadNewCheckpointName(fields)};
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Operation operation,
                co_await Submit(call, OperationKind::kCheckpoint, std::move(arguments)));
  CO_TRY(OutcomeOf(operation));
  co_return Reply{.data = {{"checkpoint", CheckpointIdOf(operation).str()},
                           {"name", operation.arguments.checkpoint}}};
}

// Only to one of its own checkpoints, and it keeps today's policy and secrets.
Async<Reply> RollBack(Call* call) {
  ObjectReader fields(call->arguments);
  const std::string name = fields.Text(fields.Need("checkpoint"), kMaxNameBytes).value_or("");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const Operation operation,
                co_await Submit(call, OperationKind::kRollback, {.checkpoint = name}));
  CO_TRY(OutcomeOf(operation));
  co_return Reply{.text = StrCat("Rolled back to ", name, '.')};
}

Async<Reply> Restart(Call* call) {
  CO_TRY(ObjectReader(call->arguments).Finish());
  CO_TRY_ASSIGN(const Operation operation, co_await Submit(call, OperationKind::kRestart, {}));
  CO_TRY(OutcomeOf(operation));
  co_return Reply{.text = "Restarted. Its files are kept, and its processes are gone."};
}

Async<Reply> Fork(Call* call) {
  ObjectReader fields(call->arguments);
  const int64_t count = fields.Int("count", 1, kMaxForks).value_or(1);
  CO_TRY(fields.Finish());
  // A copy would keep an exception after the operator has taken it back.
  if (!call->terms.HasPolicyOf(call->sandbox.spec)) {
    co_return MakeError(ErrorKind::kForbidden,
                        "the operator has changed this sandbox's network policy, so only they "
                        "can fork it");
  }
  CO_TRY_ASSIGN(const Operation operation,
                co_await Submit(call, OperationKind::kFork, {.count = count}));
  if (call->cancelled()) co_return Cancelled();
  json::array started;
  for (const Child& child : operation.children) {
    if (child.state == SandboxState::kRunning) started.emplace_back(child.id.str());
  }
  Reply reply;
  reply.data["sandboxes"] = std::move(started);
  if (const Result<> outcome = OutcomeOf(operation); !outcome) {
    reply.data["error"] = outcome.error().message;
    reply.failed = true;
  }
  co_return reply;
}

// It is private, unless the operator has opened it otherwise.
Async<Reply> Preview(Call* call) {
  ObjectReader fields(call->arguments);
  const auto port = static_cast<uint16_t>(fields.Int(fields.Need("port"), 1, 65535).value_or(0));
  CO_TRY(fields.Finish());
  const Services* services = call->services;
  Result<Exposure> exposure = co_await services->ports->Find(call->sandbox.id, port);
  if (!exposure && exposure.error().kind == ErrorKind::kNotFound)
    exposure =
        co_await services->ports->Open(call->org, call->sandbox.id, port, Visibility::kPrivate);
  if (!exposure) co_return exposure.error();
  std::string url = services->preview_hosts->Url({call->sandbox.id, port});
  if (exposure->visibility == Visibility::kPrivate) {
    url += StrCat('?', preview::kTokenParameter, '=',
                  services->signer->MakeToken(TokenKind::kPreview, call->principal.key_id(),
                                              exposure->grant));
  }
  Reply reply;
  reply.data["url"] = url;
  co_return reply;
}

Async<Reply> Delete(Call* call) {
  CO_TRY(ObjectReader(call->arguments).Finish());
  CO_TRY_ASSIGN(
      const Operation operation,
      co_await AwaitOperation(
          call, call->services->sandboxes->Delete(call->org, call->request, call->sandbox.id),
          kOperationTimeout));
  CO_TRY(OutcomeOf(operation));
  co_return Reply{.text = "Deleted."};
}

}  // namespace

std::vector<Tool> SandboxTools() {
  return {{kCreateTool, Create},     {"checkpoint", SaveCheckpoint}, {"rollback", RollBack},
          {"fork_sandbox", Fork},    {"preview_port", Preview},      {"restart_sandbox", Restart},
          {"delete_sandbox", Delete}};
}

}  // namespace space::api::mcp
