// Sandboxes and their operations.
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"

namespace space::api::native {
namespace {

json::value TimeOrNull(std::optional<Timestamp> time) {
  return TextOrNull(time ? FormatTimestamp(*time) : "");
}

json::object Describe(const Call& call, const Sandbox& sandbox) {
  const SandboxSpec& spec = sandbox.spec;
  const bool failed = sandbox.state == SandboxState::kFailed;
  const json::object ready = {
      {"condition_type", "ready"},
      {"status", sandbox.state == SandboxState::kRunning ? "true" : "false"},
      {"reason", kSandboxStates(sandbox.state)},
      {"message", sandbox.failure}};
  json::array secrets;
  for (const policy::Placeholder& each : spec.network.placeholders) {
    json::object secret = policy::ScopeToJson(each.scope);
    secret.insert({{"name", each.secret}, {"env", each.env}});
    secrets.push_back(std::move(secret));
  }
  return {{"id", sandbox.id.str()},
          {"name", TextOrNull(spec.name)},
          {"state", kSandboxStates(sandbox.state)},
          {"failure_code", TextOrNull(failed ? "runtime_failure" : "")},
          {"conditions", json::array(1, ready)},
          {"template", spec.template_reference},
          {"template_digest", sandbox.template_digest},
          {"runtime", sandbox.runtime},
          {"accelerator", sandbox.accelerator},
          {"resources",
           {{"vcpu", spec.shape.vcpu},
            {"memory_mib", spec.shape.memory_mib},
            {"disk_mib", spec.shape.disk_mib}}},
          {"metadata", store::MetadataToJson(spec.metadata)},
          {"secrets", std::move(secrets)},
          {"expires_at", TimeOrNull(call.services->sandboxes->ExpiryOf(sandbox.id))},
          {"idle_timeout", FormatDuration(spec.idle_timeout)},
          {"idle_action", kIdleActions(spec.idle_action)},
          {"created_at", FormatTimestamp(sandbox.created_at)},
          {"updated_at", FormatTimestamp(sandbox.updated_at)}};
}

json::object Describe(const Operation& operation) {
  constexpr EnumNames<OperationKind, 3> kActions = {{"create", "delete", "update"}};
  const bool deletion = operation.kind == OperationKind::kDelete;
  json::value result;
  if (operation.state == OperationState::kSucceeded) {
    result = {{"type", "sandbox"},
              {"sandbox_id", operation.sandbox.str()},
              {"state", kSandboxStates(deletion ? SandboxState::kDeleted : SandboxState::kRunning)},
              {"action", kActions(operation.kind)}};
  }
  return {{"id", operation.id.str()},
          {"kind", kOperationKinds(operation.kind)},
          {"state", kOperationStates(operation.state)},
          {"target_type", "sandbox"},
          {"target_id", operation.sandbox.str()},
          {"progress_message", nullptr},
          {"terminal_error_code",
           TextOrNull(operation.state == OperationState::kFailed ? "operation_failed" : "")},
          {"terminal_error", TextOrNull(operation.error)},
          {"result", std::move(result)},
          {"created_at", FormatTimestamp(operation.created_at)},
          {"started_at", FormatTimestamp(operation.created_at)},
          {"completed_at", TimeOrNull(operation.completed_at)},
          {"updated_at", FormatTimestamp(operation.completed_at.value_or(operation.created_at))}};
}

Async<Reply> Accepted(Call* call, Operation operation) {
  if (const Deadline deadline = call->PreferredDeadline(); !Passed(deadline)) {
    CO_TRY_ASSIGN(operation, co_await call->services->sandboxes->GetOperation(
                                 call->org, operation.id, deadline));
  }
  Reply reply{202, {{"operation_id", operation.id.str()}, {"sandbox_id", operation.sandbox.str()}}};
  if (operation.state != OperationState::kRunning) reply.body["operation"] = Describe(operation);
  co_return reply;
}

Async<Reply> CreateSandbox(Call* call) {
  CO_TRY_ASSIGN(CreateRequest request,
                ParseCreate(call->body, call->services->worker->default_shape()));
  CO_TRY_ASSIGN(Operation operation,
                co_await call->services->sandboxes->Create(
                    call->org, call->request, std::move(request.spec), request.runtime));
  co_return co_await Accepted(call, std::move(operation));
}

Async<Reply> DeleteSandbox(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(Operation operation,
                co_await call->services->sandboxes->Delete(call->org, call->request, id));
  co_return co_await Accepted(call, std::move(operation));
}

Async<Reply> UpdateSandbox(Call* call) {
  CO_TRY_ASSIGN(policy::Document document, ParseUpdate(call->body));
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(Operation operation, co_await call->services->sandboxes->SetPolicy(
                                         call->org, call->request, id, std::move(document)));
  co_return co_await Accepted(call, std::move(operation));
}

Async<Reply> GetSandbox(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(const Sandbox sandbox, call->services->sandboxes->Get(call->org, id));
  co_return Reply{.body = Describe(*call, sandbox)};
}

Result<store::SandboxQuery> ReadFilters(const Call& call) {
  constexpr size_t kMaxLabels = 16;
  store::SandboxQuery query;
  for (const auto& [name, value] : call.query) {
    if (name != "label") continue;
    const size_t equals = value.find('=');
    store::LabelFilter& filter =
        query.labels.emplace_back(store::LabelFilter{value.substr(0, equals), {}});
    if (equals != std::string::npos) filter.value = value.substr(equals + 1);
    if (filter.name.empty() || query.labels.size() > kMaxLabels) {
      return MakeError(ErrorKind::kInvalid, "label: give up to ", kMaxLabels,
                       ", each NAME or NAME=VALUE")
          .With("field", "label");
    }
  }
  if (const auto state = call.Query("state");
      state && !(query.state = kSandboxStates.Parse(*state))) {
    return MakeError(ErrorKind::kInvalid, "state: ", Quote(*state), " is not a state")
        .With("field", "state");
  }
  return query;
}

Async<Reply> ListSandboxes(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "sandboxes"));
  CO_TRY_ASSIGN(store::SandboxQuery query, ReadFilters(*call));
  query.before = page.after;
  query.limit = page.limit + 1;
  CO_TRY_ASSIGN(std::vector<Sandbox> found,
                co_await call->services->sandboxes->List(call->org, std::move(query)));
  co_return page.Respond(
      *call, std::move(found), [call](const Sandbox& sandbox) { return Describe(*call, sandbox); },
      [](const Sandbox& sandbox) { return sandbox.id.str(); });
}

Async<Reply> SetTimeout(Call* call) {
  ObjectReader fields(call->body);
  const Duration timeout = fields.Span(fields.Need("timeout")).value_or(0ms);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY(co_await call->services->sandboxes->SetIdleTimeout(call->org, id, timeout));
  co_return Reply{.body = {{"sandbox_id", id.str()},
                           {"idle_timeout", FormatDuration(timeout)},
                           {"expires_at", TimeOrNull(call->services->sandboxes->ExpiryOf(id))}}};
}

Async<Reply> GetStats(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  // Watching a sandbox does not keep it from going idle.
  CO_TRY_ASSIGN(const sandbox::Guest guest,
                co_await call->services->sandboxes->Open(call->org, id, true));
  CO_TRY_ASSIGN(const wire::Stats inside, co_await guest.Call(wire::GetStats{}));
  CO_TRY_ASSIGN(const launcher::Usage outside, co_await guest.ReadUsage());
  const std::optional<gateway::Counters> read = co_await call->services->networks->ReadCounters(id);
  const gateway::Counters counters = read.value_or(gateway::Counters());
  CO_TRY_ASSIGN(const Sandbox sandbox, call->services->sandboxes->Get(call->org, id));
  co_return Reply{.body = {{"sandbox_id", id.str()},
                           {"cpu_max", StrCat(vmm::LimitsFor(sandbox.spec.shape).cpu_percent * 1000,
                                              " 100000")},
                           {"cpu_usage_usec", outside.cpu_micros},
                           {"host_memory_bytes", outside.memory_bytes},
                           {"memory_max", inside.memory_total},
                           {"memory_current", inside.memory_used},
                           {"pids_max", inside.pids_max},
                           {"pids_current", inside.pids},
                           {"disk_max", inside.disk_total},
                           {"disk_current", inside.disk_used},
                           {"network_tx_bytes", inside.network_sent},
                           {"network_rx_bytes", inside.network_received},
                           {"net_gateway_reachable", read.has_value()},
                           {"tcp_active_connections", counters.tcp_active},
                           {"tcp_total_connections", counters.tcp_total},
                           {"tcp_denied_connections", counters.tcp_denied},
                           {"udp_active_mappings", counters.udp_active},
                           {"bytes_forwarded", counters.bytes_forwarded}}};
}

Async<Reply> GetOperation(Call* call) {
  const std::optional<OperationId> id = OperationId::Parse(call->parameters.front());
  if (!id)
    co_return MakeError(ErrorKind::kNotFound, "no operation ", Quote(call->parameters.front()));
  CO_TRY_ASSIGN(const Operation operation, co_await call->services->sandboxes->GetOperation(
                                               call->org, *id, call->PreferredDeadline()));
  co_return Reply{.body = Describe(operation)};
}

}  // namespace

std::vector<Route> SandboxRoutes() {
  using enum Route::Retry;
  return {
      {"POST", "/v1/sandboxes", CreateSandbox, kSameRequest},
      {"GET", "/v1/sandboxes", ListSandboxes, kRunsAgain, {"limit", "cursor", "label", "state"}},
      {"GET", "/v1/sandboxes/{id}", GetSandbox},
      {"PATCH", "/v1/sandboxes/{id}", UpdateSandbox, kSameRequest},
      {"DELETE", "/v1/sandboxes/{id}", DeleteSandbox, kSameRequest},
      {"POST", "/v1/sandboxes/{id}:set_timeout", SetTimeout, kSameReply},
      {"GET", "/v1/sandboxes/{id}/stats", GetStats},
      {"GET", "/v1/operations/{operation_id}", GetOperation},
  };
}

}  // namespace space::api::native
