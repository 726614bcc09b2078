// Making, finding, changing and deleting sandboxes.
#include "api/native/disabled_orgs.h"
#include "api/native/requests.h"
#include "api/native/route.h"
#include "api/native/views.h"
#include "api/peers/neighbours.h"
#include "api/steps/lifecycle.h"
#include "store/metadata.h"

namespace space::api::native {
namespace {

json::array ConditionsOf(const Sandbox& sandbox, std::string_view phase) {
  json::array conditions;
  conditions.push_back({{"condition_type", "ready"},
                        {"status", phase == "running" ? "true" : "false"},
                        {"reason", phase},
                        {"message", sandbox.failure}});
  if (sandbox.recovery.message.empty()) return conditions;
  conditions.push_back({{"condition_type", "recovered"},
                        {"status", "true"},
                        {"reason", "vm_lost"},
                        {"message", sandbox.recovery.message}});
  return conditions;
}

json::value DescribeRecovery(const Recovery& recovery) {
  if (recovery.message.empty()) return nullptr;
  return {{"reason", kLosses(recovery.reason)},
          {"message", recovery.message},
          {"time", FormatTimestamp(recovery.time)},
          {"files_lost", recovery.files_lost}};
}

// `told` is from its owner, if that is another worker.
json::object Describe(const Call& call, const Sandbox& sandbox, const RemoteStatus& told = {}) {
  const SandboxSpec& spec = sandbox.spec;
  const sandbox::Sandboxes* sandboxes = call.services->sandboxes;
  const std::string_view phase =
      told.phase.empty() ? sandboxes->PhaseOf(sandbox) : std::string_view(told.phase);
  json::value rolling;
  if (spec.rolling.interval > 0ms) {
    rolling = {{"interval", FormatDuration(spec.rolling.interval)},
               {"retention", FormatDuration(spec.rolling.retention)}};
  }
  json::array secrets;
  for (const policy::Placeholder& each : spec.network.placeholders) {
    json::object secret = policy::ScopeToJson(each.scope);
    secret.insert({{"name", each.secret}, {"env", each.env}});
    secrets.push_back(std::move(secret));
  }
  json::array volumes;
  for (const VolumeMount& mount : spec.volumes) {
    volumes.push_back(json::object{{"volume_id", mount.volume.str()},
                                   {"name", mount.name},
                                   {"path", mount.path},
                                   {"read_only", mount.read_only}});
  }
  return {{"id", sandbox.id.str()},
          {"name", TextOrNull(spec.name)},
          {"state", phase},
          {"state_reason", sandboxes->StateReasonOf(sandbox)},
          {"recovery", DescribeRecovery(sandbox.recovery)},
          {"failure_code", TextOrNull(phase == "failed" ? "runtime_failure" : "")},
          {"conditions", ConditionsOf(sandbox, phase)},
          {"template",
           sandbox.saved_template.empty() ? spec.template_reference : sandbox.saved_template},
          {"template_digest", sandbox.template_digest},
          {"runtime", sandbox.runtime},
          {"accelerator", sandbox.accelerator},
          {"resources", ShapeToJson(spec.shape)},
          {"metadata", store::MetadataToJson(spec.metadata)},
          {"secrets", std::move(secrets)},
          {"volumes", std::move(volumes)},
          {"expires_at",
           TimeOrNull(told.expires_at ? told.expires_at : sandboxes->ExpiryOf(sandbox.id))},
          {"idle_timeout", FormatDuration(spec.idle_timeout)},
          {"idle_action", kIdleActions(spec.idle_action)},
          {"checkpoints", std::move(rolling)},
          {"saved_at", TimeOrNull(sandbox.saved_at)},
          {"epoch", sandbox.epoch},
          {"forked_from", TextOrNull(sandbox.forked_from.str())},
          {"created_at", FormatTimestamp(sandbox.created_at)},
          {"updated_at", FormatTimestamp(sandbox.updated_at)}};
}

Async<Reply> CreateSandbox(Call* call) {
  sandbox::Sandboxes* sandboxes = call->services->sandboxes;
  CO_TRY_ASSIGN(SandboxSpec defaults,
                co_await DefaultSpecOf(call, StringAt(call->body, "template")));
  CO_TRY_ASSIGN(sandbox::Creation creation, ParseCreate(call->body, std::move(defaults)));
  co_return co_await Accepted(call,
                              sandboxes->Create(call->org, call->request, std::move(creation)));
}

Async<Reply> DeleteSandbox(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY(co_await ActForOwnerOf(call, id));
  co_return co_await Accepted(call,
                              call->services->sandboxes->Delete(call->org, call->request, id));
}

// As its tag has it today. With no such sandbox, tag or policy, it allows nothing.
policy::Document DefaultPolicyOf(const Call& call) {
  sandbox::Sandboxes* sandboxes = call.services->sandboxes;
  const Result<Sandbox> sandbox = call.Find();
  if (!sandbox) return {};
  const auto saved = sandboxes->tags().Find(call.org, sandbox->saved_template);
  return saved ? (*saved)->policy.value_or(policy::Document()) : policy::Document();
}

Async<Reply> UpdateSandbox(Call* call) {
  CO_TRY(co_await call->services->sandboxes->tags().Refresh(call->org));
  CO_TRY_ASSIGN(policy::Document document, ParseUpdate(call->body, DefaultPolicyOf(*call)));
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  co_return co_await Accepted(call, call->services->sandboxes->SetPolicy(call->org, call->request,
                                                                         id, std::move(document)));
}

Async<Reply> GetSandbox(Call* call) {
  CO_TRY_ASSIGN(const Sandbox sandbox, call->Find());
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
      return FieldError(ErrorKind::kInvalid, "label", "give up to ", kMaxLabels,
                        ", each NAME or NAME=VALUE");
    }
  }
  for (const auto& [filter, field] : {std::pair("name", &query.name),
                                      {"id_part", &query.id_part},
                                      {"forked_from", &query.forked_from}}) {
    const std::optional<std::string> text = call.Query(filter);
    if (text && (text->empty() || text->size() > kMaxSandboxNameBytes))
      return FieldError(ErrorKind::kInvalid, filter, "must have 1 to ", kMaxSandboxNameBytes,
                        " bytes");
    *field = text.value_or("");
  }
  if (const auto state = call.Query("state");
      state && !(query.state = kSandboxStates.Parse(*state))) {
    return FieldError(ErrorKind::kInvalid, "state", Quote(*state),
                      " is not a state that a sandbox stays in");
  }
  return query;
}

Async<Reply> ListSandboxes(Call* call) {
  CO_TRY(co_await ActForNamedOrg(call));
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "sandboxes"));
  CO_TRY_ASSIGN(store::SandboxQuery query, ReadFilters(*call));
  query.before = page.after;
  query.limit = page.limit + 1;
  CO_TRY_ASSIGN(std::vector<Sandbox> found,
                co_await call->services->sandboxes->List(call->org, std::move(query)));
  RemoteStatuses told;
  if (Neighbours* neighbours = call->services->neighbours)
    told = co_await neighbours->RemoteStatusesOf(&found);
  co_return page.Respond(
      *call, std::move(found),
      [&](const Sandbox& sandbox) { return Describe(*call, sandbox, told[sandbox.id]); },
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
  CO_TRY_ASSIGN(const guest_io::Guest guest,
                co_await call->services->sandboxes->OpenQuietly(call->org, id));
  CO_TRY_ASSIGN(const guest_io::Stats inside, co_await guest_io::ReadStats(guest));
  CO_TRY_ASSIGN(const runtime::Usage outside, co_await guest.ReadUsage());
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

Async<Reply> GetConsole(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  Reply reply;
  CO_TRY_ASSIGN(reply.body["text"], call->services->sandboxes->ReadConsole(call->org, id));
  co_return reply;
}

}  // namespace

std::vector<Route> SandboxRoutes() {
  return {
      {"POST /v1/sandboxes", CreateSandbox, kMember, kNewSandbox, kJson, kSameRequest},
      {"GET /v1/sandboxes?limit&cursor&label&name&id_part&forked_from&state&org", ListSandboxes,
       kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /v1/sandboxes/{id}", GetSandbox, kViewer, kSandbox, kNoBody, kRunsAgain},
      {"PATCH /v1/sandboxes/{id}", UpdateSandbox, kMember, kSandbox, kJson, kSameRequest},
      {"DELETE /v1/sandboxes/{id}", DeleteSandbox, kMember, kSandbox, kJson, kSameRequest},
      {"POST /v1/sandboxes/{id}:set_timeout", SetTimeout, kMember, kSandbox, kJson, kSameReply},
      {"GET /v1/sandboxes/{id}/stats", GetStats, kViewer, kSandbox, kNoBody, kRunsAgain},
      {"GET /v1/sandboxes/{id}/console", GetConsole, kMember, kSandbox, kNoBody, kRunsAgain},
      {"GET /v1/operations/{operation_id}", GetOperation, kViewer, kOperation, kNoBody, kRunsAgain},
  };
}

}  // namespace space::api::native
