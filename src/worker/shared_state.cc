#include "worker/shared_state.h"

#include "base/jitter.h"
#include "base/log.h"

namespace space::worker {
namespace {

constexpr Duration kFollowPause = 2s;
// A change is stamped when its transaction begins, which may be so long before it can be seen.
constexpr Duration kOverlap = 1min;
constexpr Duration kLongestRound = 6h;

}  // namespace

SharedState::SharedState(const Executor& executor, cluster::Settings settings, Parts parts)
    : settings_(std::move(settings)),
      parts_(parts),
      singleton_jobs_(parts.database),
      tasks_(executor) {
  cluster::Calls& calls = parts.identity->calls;
  calls.Add(OtherWorkers::kSecretChanged, std::bind_front(&SharedState::OnSecretChanged, this));
  calls.Add(OtherWorkers::kReleaseVolume, std::bind_front(&SharedState::OnReleaseVolume, this));
}

void SharedState::Start() {
  tasks_.Spawn(Follow("secrets", std::bind_front(&SharedState::CatchUpOnSecrets, this)));
  tasks_.Spawn(Follow("templates",
                      std::bind_front(&sandbox::TemplateTags::CatchUp, &parts_.sandboxes->tags())));
  tasks_.Spawn(CleanUpAfterLostWorkers());
  tasks_.Spawn(CollectGarbage());
}

Async<json::object> SharedState::OnSecretChanged(json::object arguments) {
  co_await parts_.networks->ReadSecretAgain(
      OrgId::Parse(StringAt(arguments, "org")).value_or(OrgId()), StringAt(arguments, "name"));
  co_return json::object();
}

Async<json::object> SharedState::OnReleaseVolume(json::object arguments) {
  CO_TRY(co_await parts_.sandboxes->volumes().Release(
      VolumeId::Parse(StringAt(arguments, "volume")).value_or(VolumeId())));
  co_return json::object();
}

Task<> SharedState::Follow(std::string what, std::function<Async<>(Duration)> look) {
  bool failing = false;
  // The services read their rows while they recovered, which has no time limit.
  for (Deadline since = opened_at_;; co_await Sleep(Jittered(kFollowPause))) {
    const Deadline now = After(0ms);
    const Result<> looked = co_await look(ceil<Duration>(now - since) + kOverlap);
    if (looked) since = now;
    if (!std::exchange(failing, !looked)) LogIfFailed(looked, "reading the changes of ", what);
  }
}

// For when the worker that made a change has died before it could tell this one.
Async<> SharedState::CatchUpOnSecrets(Duration span) {
  CO_TRY_ASSIGN(
      store::ChangeTable::Counts counts,
      co_await store::ChangeTable(parts_.database, store::ChangeTable::kSecrets).Recent(span));
  for (const auto& [org, count] : counts) {
    if (count != secrets_seen_[org]) co_await parts_.networks->ReadSecretAgain(org, "");
  }
  secrets_seen_ = std::move(counts);
  co_return Ok();
}

Task<> SharedState::CleanUpAfterLostWorkers() {
  const Duration every = 3 * cluster::RenewalInterval(settings_.lease);
  for (;; co_await Sleep(Jittered(2 * every))) {
    if (!co_await singleton_jobs_.IsMine("abandoned", every)) continue;
    LogIfFailed(co_await parts_.others->ReleaseAbandonedVolumes(),
                "releasing lost workers' volumes");
    LogIfFailed(co_await parts_.builds->FailAbandoned(), "ending lost workers' builds");
    LogIfFailed(co_await store::CycleTable(parts_.database).ReleaseAbandoned(),
                "releasing lost workers' chunks");
  }
}

Async<> SharedState::CollectWhatIsDue(Duration interval) {
  store::CycleTable cycles(parts_.database);
  if (co_await singleton_jobs_.IsMine("parcels", interval)) {
    CO_TRY(co_await cycles.EnterAll());
    LogIfFailed(
        co_await parts_.bucket->files.Collect(settings_.retention, image::Uploads::kLifetime),
        "removing old templates and uploads");
  }
  CO_TRY_ASSIGN(const std::optional<OrgId> org, co_await cycles.TakeDue(interval));
  if (!org) co_return Ok();
  co_return co_await parts_.bucket->chunks.Collect(*org, settings_.retention);
}

Task<> SharedState::CollectGarbage() {
  const Duration interval = std::min(settings_.retention / 4, kLongestRound);
  for (;;) {
    co_await Sleep(Jittered(std::min<Duration>(interval, 30s)));
    LogIfFailed(co_await CollectWhatIsDue(interval), "collecting garbage");
  }
}

}  // namespace space::worker
