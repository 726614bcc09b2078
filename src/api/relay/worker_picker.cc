#include "api/relay/worker_picker.h"

#include "api/relay/placement_request.h"
#include "api/request/idempotency.h"
#include "api/router/classifier.h"
#include "image/builtin_templates.h"

namespace space::api::relay {

cluster::Need WorkerPicker::BuiltIn(std::string_view name) const {
  const uint32_t least = name == runtime::kInterpreterTemplate ? image::kInterpreterMemoryMib : 0;
  return {.name = std::string(name), .memory_mib = std::max(default_shape_.memory_mib, least)};
}

Async<OrgId> WorkerPicker::OrgOf(const http::Exchange* exchange, Dialect dialect) {
  for (const std::string& key :
       OfferedKeys(*exchange, dialect).value_or(std::vector<std::string>())) {
    CO_TRY_ASSIGN(const std::optional<OrgId> org, co_await keys_.FindOwner(key));
    if (org) co_return *org;
  }
  co_return OrgId();
}

Async<SandboxId> WorkerPicker::FindSigner(const http::Head* request) {
  CO_TRY_ASSIGN(const e2b::SignedUrl url, e2b::SignedUrl::Of(*request));
  CO_TRY_ASSIGN(const auto holder, co_await url_signers_.Find(&url, SandboxId()));
  co_return holder ? holder->sandbox : SandboxId();
}

Async<> WorkerPicker::ReadHead(Routing* routing, const http::Exchange* exchange) {
  const Subject& subject = routing->subject;
  const Route* route = routing->match.route;
  const Owner kind = subject.owner;
  Result<SandboxId> sandbox = SandboxId();
  if (kind == kSandbox) sandbox = SandboxId::Parse(subject.id).value_or(SandboxId());
  if (kind == kOperation) sandbox = co_await owners_.SandboxOfOperation(subject.id);
  if (kind == kSession) sandbox = co_await owners_.SandboxOfSession(subject.id);
  if (kind == kSignedUrl) sandbox = co_await FindSigner(&exchange->request());
  CO_TRY_ASSIGN(routing->sandbox, std::move(sandbox));

  if ((kind == kNewSandbox || kind == kNewBuild || kind == kVolume || kind == kToolCall) &&
      route->role()) {
    CO_TRY_ASSIGN(routing->org, co_await OrgOf(exchange, routing->match.dialect));
  }
  if (routing->org.empty()) co_return Ok();
  if (kind == kNewBuild) routing->need = BuiltIn(image::kBuilderTemplate);
  if (const auto key = exchange->Header("Idempotency-Key"); key && kind == kNewSandbox)
    routing->key_scope = Idempotency::ScopeOf(routing->org, route->name, *key);
  co_return Ok();
}

Async<> WorkerPicker::ReadBody(Routing* routing, const http::Exchange* exchange,
                               std::string_view body) {
  const OrgId& org = routing->org;
  if (org.empty()) co_return Ok();
  json::object create;
  if (routing->subject.owner == kToolCall) {
    ToolCall call = ToolCallOf(exchange->request().headers, body);
    routing->subject = std::move(call.subject);
    routing->sandbox = SandboxId::Parse(routing->subject.id).value_or(SandboxId());
    create = std::move(call.create);
  } else if (routing->subject.owner == kNewSandbox) {
    create = ParseJsonObject(body).value_or(json::object());
  }
  if (routing->subject.owner != kNewSandbox) co_return Ok();
  PlacementRequest wanted = PlacementRequestOf(routing->match.dialect, create);
  CO_TRY_ASSIGN(
      const std::optional<cluster::Need> own,
      co_await (wanted.checkpoint.empty() ? owners_.NeedOfTemplate(org, wanted.name, wanted.tag)
                                          : owners_.NeedOfCheckpoint(org, wanted.checkpoint)));
  cluster::Need need = own.value_or(BuiltIn(wanted.name));
  if (wanted.memory_mib > 0) need.memory_mib = wanted.memory_mib;
  if (wanted.boot_from_disk) need.machine.clear();
  need.runtimes = std::move(wanted.runtimes);
  if (!wanted.volume.empty() && need.preferred.empty()) {
    CO_TRY_ASSIGN(need.preferred, co_await owners_.HolderOfVolume(org, wanted.volume));
  }
  routing->need = std::move(need);
  co_return Ok();
}

Async<std::optional<std::string>> WorkerPicker::OwnerOf(Routing* routing, bool fresh) {
  if (!routing->key_scope.empty()) {
    CO_TRY_ASSIGN(routing->sandbox,
                  co_await owners_.SandboxOfKey(routing->org, routing->key_scope));
  }
  if (routing->sandbox.empty()) co_return std::optional<std::string>();
  co_return co_await owners_.OwnerOf(routing->sandbox, fresh);
}

std::optional<Destination> WorkerPicker::Place(Routing* routing, const cluster::Need& need) {
  std::optional<cluster::Peer> worker;
  if (routing->subject.owner == kNewSandbox && routing->tried.size() < kOffers)
    worker = roster_->Place(need, routing->tried);
  if (worker) {
    routing->tried.push_back(worker->id);
    return Destination{.worker = std::move(*worker), .room_mib = need.memory_mib};
  }
  worker = roster_->Place(need, {});
  return worker ? std::optional(Destination{std::move(*worker)}) : std::nullopt;
}

Async<std::optional<Destination>> WorkerPicker::Next(Routing* routing) {
  const Subject& subject = routing->subject;
  CO_TRY_ASSIGN(const std::optional<std::string> owner,
                co_await OwnerOf(routing, routing->tries++ > 0));
  std::optional<cluster::Peer> worker;
  if (owner) {
    worker = roster_->Find(*owner);
    if (worker) co_return std::optional(Destination{std::move(*worker), routing->sandbox});
    // Any worker can tell how far an operation has come, if the owner really is missing.
    if (subject.owner != kOperation || routing->tries == 1) co_return std::optional<Destination>();
  }
  if (routing->need) co_return Place(routing, *routing->need);

  Result<std::string> holder = std::string();
  if (subject.owner == kBuild) holder = co_await owners_.OwnerOfBuild(subject.id);
  if (subject.owner == kVolume) holder = co_await owners_.HolderOfVolume(routing->org, subject.id);
  if (!holder) co_return holder.error();
  worker = roster_->Find(*holder);
  if (!worker) worker = roster_->Any();
  co_return worker ? std::optional(Destination{std::move(*worker)}) : std::nullopt;
}

}  // namespace space::api::relay
