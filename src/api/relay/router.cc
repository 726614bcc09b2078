#include "api/relay/router.h"

#include "api/e2b/names.h"
#include "api/e2b/signed_url.h"
#include "api/idempotency.h"
#include "api/inputs.h"
#include "api/relay/placement_request.h"
#include "api/relay/tool_call.h"
#include "image/builtin_templates.h"

namespace space::api::relay {
namespace {

using Kind = Subject::Kind;

// As its dialect's table of routes spells it.
std::string RouteOfCreate(const http::Head& request) {
  std::vector<std::string> path =
      http::Target::Parse(request.target).value_or(http::Target()).segments;
  if (!path.empty() && path.front() == "api") path.erase(path.begin());
  return "POST /" + Join(path, "/");
}

}  // namespace

cluster::Need Router::BuiltIn(std::string_view name) const {
  const uint32_t least = name == runtime::kInterpreterTemplate ? image::kInterpreterMemoryMib : 0;
  return {.name = std::string(name), .memory_mib = std::max(default_shape_.memory_mib, least)};
}

Async<OrgId> Router::OrgOf(const http::Exchange* exchange, Dialect dialect) {
  std::vector<std::string> keys = {BearerToken(*exchange)};
  if (dialect == Dialect::kE2b) {
    const std::string offered(exchange->Header("X-API-Key").value_or(""));
    keys = e2b::NativeKeysFor(offered.empty() ? keys.front() : offered);
  }
  for (const std::string& key : keys) {
    if (key.empty()) continue;
    CO_TRY_ASSIGN(const std::optional<OrgId> org, co_await keys_.FindOwner(key));
    if (org) co_return *org;
  }
  co_return OrgId();
}

Async<SandboxId> Router::FindSigner(const http::Head* request) {
  CO_TRY_ASSIGN(const e2b::SignedUrl url, e2b::SignedUrl::Of(*request));
  CO_TRY_ASSIGN(const auto holder, co_await url_signers_.Find(&url, SandboxId()));
  co_return holder ? holder->sandbox : SandboxId();
}

Async<> Router::ReadHead(Errand* errand, const http::Exchange* exchange) {
  const Subject& subject = errand->subject;
  const Kind kind = subject.kind;
  Result<SandboxId> sandbox = SandboxId();
  if (kind == Kind::kSandbox) sandbox = SandboxId::Parse(subject.id).value_or(SandboxId());
  if (kind == Kind::kOperation) sandbox = co_await owners_.SandboxOfOperation(subject.id);
  if (kind == Kind::kSession) sandbox = co_await owners_.SandboxOfSession(subject.id);
  if (kind == Kind::kSignedUrl) sandbox = co_await FindSigner(&exchange->request());
  CO_TRY_ASSIGN(errand->sandbox, std::move(sandbox));

  if (subject.keyed && (kind == Kind::kNewSandbox || kind == Kind::kNewBuild ||
                        kind == Kind::kVolume || kind == Kind::kToolCall)) {
    CO_TRY_ASSIGN(errand->org, co_await OrgOf(exchange, subject.dialect));
  }
  if (errand->org.empty()) co_return Ok();
  if (kind == Kind::kNewBuild) errand->need = BuiltIn(image::kBuilderTemplate);
  if (const auto key = exchange->Header("Idempotency-Key"); key && kind == Kind::kNewSandbox)
    errand->key_scope = Idempotency::ScopeOf(errand->org, RouteOfCreate(exchange->request()), *key);
  co_return Ok();
}

Async<> Router::ReadBody(Errand* errand, const http::Exchange* exchange, std::string_view body) {
  const OrgId& org = errand->org;
  if (org.empty()) co_return Ok();
  json::object create;
  if (errand->subject.kind == Kind::kToolCall) {
    ToolCall call = ToolCallOf(exchange->request().headers, body);
    errand->subject = std::move(call.subject);
    errand->sandbox = SandboxId::Parse(errand->subject.id).value_or(SandboxId());
    create = std::move(call.create);
  } else if (errand->subject.kind == Kind::kNewSandbox) {
    create = ParseJsonObject(body).value_or(json::object());
  }
  if (errand->subject.kind != Kind::kNewSandbox) co_return Ok();
  PlacementRequest wanted = PlacementRequestOf(errand->subject.dialect, create);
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
  errand->need = std::move(need);
  co_return Ok();
}

Async<std::optional<std::string>> Router::OwnerOf(Errand* errand, bool fresh) {
  if (!errand->key_scope.empty()) {
    CO_TRY_ASSIGN(errand->sandbox, co_await owners_.SandboxOfKey(errand->org, errand->key_scope));
  }
  if (errand->sandbox.empty()) co_return std::optional<std::string>();
  co_return co_await owners_.OwnerOf(errand->sandbox, fresh);
}

std::optional<Destination> Router::Place(Errand* errand, const cluster::Need& need) {
  std::optional<cluster::Peer> worker;
  if (errand->subject.kind == Kind::kNewSandbox && errand->tried.size() < kOffers)
    worker = roster_->Place(need, errand->tried);
  if (worker) {
    errand->tried.push_back(worker->id);
    return Destination{.worker = std::move(*worker), .room_mib = need.memory_mib};
  }
  worker = roster_->Place(need, {});
  return worker ? std::optional(Destination{std::move(*worker)}) : std::nullopt;
}

Async<std::optional<Destination>> Router::Next(Errand* errand) {
  const Subject& subject = errand->subject;
  CO_TRY_ASSIGN(const std::optional<std::string> owner,
                co_await OwnerOf(errand, errand->tries++ > 0));
  std::optional<cluster::Peer> worker;
  if (owner) {
    worker = roster_->Find(*owner);
    if (worker) co_return std::optional(Destination{std::move(*worker), errand->sandbox});
    // Any worker can tell how far an operation has come, if the owner really is missing.
    if (subject.kind != Kind::kOperation || errand->tries == 1)
      co_return std::optional<Destination>();
  }
  if (errand->need) co_return Place(errand, *errand->need);

  Result<std::string> holder = std::string();
  if (subject.kind == Kind::kBuild) holder = co_await owners_.OwnerOfBuild(subject.id);
  if (subject.kind == Kind::kVolume)
    holder = co_await owners_.HolderOfVolume(errand->org, subject.id);
  if (!holder) co_return holder.error();
  worker = roster_->Find(*holder);
  if (!worker) worker = roster_->Any();
  co_return worker ? std::optional(Destination{std::move(*worker)}) : std::nullopt;
}

}  // namespace space::api::relay
