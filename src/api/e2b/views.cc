#include "api/e2b/views.h"

#include "api/e2b/envd/envd.h"
#include "api/e2b/network.h"
#include "api/e2b/requests.h"
#include "base/log.h"
#include "store/metadata.h"

namespace space::api::e2b {
namespace {

json::object DescribeIdentity(const Sandbox& sandbox) {
  return {{"sandboxID", IdOf(sandbox.id)},
          {"templateID", TemplateOf(sandbox)},
          {"alias", TemplateOf(sandbox)},
          {"clientID", "space"},
          {"envdVersion", envd::kVersion}};
}

// Clients need an end time, even for a sandbox that has none.
Timestamp EndTimeOf(const Sandbox& sandbox) {
  if (sandbox.state == SandboxState::kSuspended && !sandbox.displaced)
    return sandbox.saved_at.value_or(sandbox.updated_at);
  return sandbox.ends_at.value_or(sandbox.created_at + kLongestTimeout);
}

json::object MetadataAsText(const Metadata& metadata) {
  json::object texts = store::MetadataToJson(metadata);
  for (auto& member : texts) {
    if (!member.value().is_string()) member.value() = ToJson(member.value());
  }
  return texts;
}

// Only signed URLs need the record, so a client still gets its sandbox if that cannot be stored.
Task<std::string> GiveAccessToken(const Call* call, SandboxId id) {
  const store::TokenHolder holder{id, call->principal.key_id()};
  LogIfFailed(co_await call->services->token_holders->Add(holder), "recording a token of ",
              id.str());
  co_return call->services->signer->MakeToken(TokenKind::kAccess, call->principal.key_id(),
                                              IdOf(id));
}

}  // namespace

State StateOf(const sandbox::Sandboxes& sandboxes, const Sandbox& sandbox) {
  if (sandbox::IsAsleep(sandbox.state)) return sandbox.displaced ? State::kRunning : State::kPaused;
  if (sandbox.state != SandboxState::kRunning && sandbox.state != SandboxState::kCreating)
    return State::kGone;
  const std::string_view phase = sandboxes.PhaseOf(sandbox);
  return phase == "suspending" || phase == "pausing" ? State::kPaused : State::kRunning;
}

Task<json::object> DescribeAccess(const Call* call, Sandbox sandbox) {
  json::object view = DescribeIdentity(sandbox);
  view["domain"] = call->site->Authority();
  view["envdAccessToken"] = co_await GiveAccessToken(call, sandbox.id);
  if (!sandbox.spec.ingress.is_public) {
    view["trafficAccessToken"] = call->services->signer->MakeToken(
        TokenKind::kTraffic, call->principal.key_id(), IdOf(sandbox.id));
  }
  co_return view;
}

json::object DescribeBriefly(const Call& call, const Sandbox& sandbox) {
  const Shape shape = sandbox.spec.shape;
  const bool paused = StateOf(*call.services->sandboxes, sandbox) == State::kPaused;
  json::array mounts;
  for (const VolumeMount& mount : sandbox.spec.volumes)
    mounts.push_back(json::object{{"name", mount.name}, {"path", mount.path}});
  json::object view = DescribeIdentity(sandbox);
  view.insert({{"state", paused ? "paused" : "running"},
               {"startedAt", FormatTimestamp(sandbox.created_at)},
               {"endAt", FormatTimestamp(EndTimeOf(sandbox))},
               {"cpuCount", shape.vcpu},
               {"memoryMB", shape.memory_mib},
               {"diskSizeMB", shape.disk_mib},
               {"metadata", MetadataAsText(sandbox.spec.metadata)},
               {"volumeMounts", std::move(mounts)},
               {"pausedRetentionSeconds", nullptr},
               {"expiresAt", nullptr}});
  return view;
}

Task<json::object> DescribeFully(const Call* call, Sandbox sandbox) {
  const SandboxSpec& spec = sandbox.spec;
  const policy::Document& policy = spec.network.policy;
  const bool kills = spec.lifetime.span > 0ms ? spec.lifetime.action == EndAction::kDelete
                                              : spec.idle_action == IdleAction::kDelete;
  json::object view = DescribeBriefly(*call, sandbox);
  view["domain"] = call->site->Authority();
  view["envdAccessToken"] = co_await GiveAccessToken(call, sandbox.id);
  view["allowInternetAccess"] = policy.default_allow;
  view["network"] = DescribeNetwork(policy, spec.ingress);
  view["lifecycle"] =
      json::object{{"onTimeout", kills ? "kill" : "pause"}, {"autoResume", spec.wakes_on_use}};
  if (sandbox.state == SandboxState::kSuspended && !sandbox.displaced)
    view["pauseMode"] = sandbox.disk_only ? "filesystem" : "full";
  co_return view;
}

}  // namespace space::api::e2b
