#include "worker/shared_state.h"

#include "base/log.h"
#include "worker/stores.h"

namespace space::worker {
namespace {

constexpr const char* kSecretChanged = "secret-changed";
constexpr const char* kReleaseVolume = "release-volume";

constexpr Duration kFollowPause = 2s;
// A change is stamped when its transaction begins, which may be so long before it can be seen.
constexpr Duration kOverlap = 1min;
constexpr Duration kSecretTimeout = 10s;
constexpr Duration kLongestSpread = 45s;     // A client is waiting.
constexpr Duration kReleaseTimeout = 15min;  // The whole volume may have to be stored.
constexpr Duration kLongestRound = 6h;

}  // namespace

SharedState::SharedState(const Executor& executor, db::Database* database, Identity* identity,
                         cluster::Settings settings, std::unique_ptr<snapshot::BlobStore> bucket,
                         std::unique_ptr<snapshot::CachedStore> cache)
    : database_(database),
      identity_(identity),
      settings_(std::move(settings)),
      bucket_(std::move(bucket)),
      cache_(std::move(cache)),
      shared_chunks_(executor, database, bucket_.get(), identity->id),
      shared_files_(database, bucket_.get()),
      singleton_jobs_(database),
      tasks_(executor) {}

Async<std::unique_ptr<SharedState>> SharedState::Open(Executor executor, db::Database* database,
                                                      Identity* identity,
                                                      cluster::Settings settings,
                                                      std::string cache_directory) {
  CO_TRY_ASSIGN(snapshot::S3Settings address, BucketOf(settings));
  std::unique_ptr<snapshot::BlobStore> bucket = snapshot::OpenS3Store(std::move(address));
  CO_TRY_ASSIGN(std::unique_ptr<snapshot::CachedStore> cache,
                snapshot::OpenCachedStore(bucket.get(),
                                          {std::move(cache_directory), settings.cache_mib * kMiB}));
  std::unique_ptr<SharedState> state(new SharedState(
      executor, database, identity, std::move(settings), std::move(bucket), std::move(cache)));
  CO_TRY(co_await state->shared_chunks_.Open());
  co_return state;
}

void SharedState::Join(Services services) {
  services_ = services;
  services.worker->snapshots().Join(&shared_files_);
  services.worker->snapshot_io().Join(&shared_chunks_);
  services.sandboxes->volumes().Join(
      {identity_->id, std::bind_front(&SharedState::AskToRelease, this)});
  services.networks->Join(std::bind_front(&SharedState::SpreadSecret, this));
  services.builds->Join(identity_->id, &shared_files_);
  identity_->calls.Add(kSecretChanged, std::bind_front(&SharedState::OnSecretChanged, this));
  identity_->calls.Add(kReleaseVolume, std::bind_front(&SharedState::OnReleaseVolume, this));
}

void SharedState::AddMetrics(api::Metrics* metrics) const {
  using Counters = snapshot::CacheCounters;
  const auto reading = [this](uint64_t Counters::* field) {
    return [this, field] { return static_cast<double>(cache_->Counters().*field); };
  };
  metrics->AddCounter("space_chunk_cache_hits_total", "Reads of chunks from the local cache.",
                      reading(&Counters::hits));
  metrics->AddCounter("space_chunk_fetches_total", "Reads of chunks from the bucket.",
                      reading(&Counters::fetches));
  metrics->AddCounter("space_chunk_fetched_bytes_total", "Bytes of chunks read from the bucket.",
                      reading(&Counters::fetched_bytes));
  metrics->AddCounter("space_chunk_uploaded_bytes_total", "Bytes of chunks written to the bucket.",
                      reading(&Counters::uploaded_bytes));
  metrics->AddGauge("space_chunk_cache_bytes", "Bytes of chunks in the local cache.",
                    reading(&Counters::held_bytes));
}

void SharedState::Start() {
  tasks_.Spawn(Follow("secrets", std::bind_front(&SharedState::CatchUpOnSecrets, this)));
  tasks_.Spawn(Follow(
      "templates", std::bind_front(&sandbox::TemplateTags::CatchUp, &services_.sandboxes->tags())));
  tasks_.Spawn(ClearUpAfterWorkers());
  tasks_.Spawn(CollectGarbage());
}

Async<bool> SharedState::Call(std::string worker, std::string name, json::object arguments,
                              Duration timeout) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run("SELECT address FROM workers WHERE id = $1", {worker}));
  if (rows.empty()) co_return false;
  CO_TRY(co_await identity_->peers->Call({worker, db::Columns(rows.front()).Text()},
                                         std::move(name), std::move(arguments), After(timeout)));
  co_return true;
}

// A worker that does not answer may be restarting, or about to be taken over, so it is asked again.
Async<> SharedState::SpreadSecret(OrgId org, std::string name) {
  CO_TRY_ASSIGN(std::vector<std::string> left,
                co_await store::SecretTable(database_).WorkersThatMayHold(org, name));
  std::erase(left, identity_->id);
  const json::object arguments = {{"org", org.str()}, {"name", name}};
  const Duration timeout = std::min(3 * settings_.lease, kLongestSpread);
  for (const Deadline deadline = After(timeout);; co_await Sleep(500ms)) {
    std::vector<std::pair<std::string, Future<bool>>> calls;
    for (const std::string& worker : std::exchange(left, {})) {
      calls.emplace_back(
          worker, Future<bool>(&tasks_, Call(worker, kSecretChanged, arguments, kSecretTimeout)));
    }
    for (auto& [worker, call] : calls) {
      if (!co_await call.Get()) left.push_back(worker);
    }
    if (left.empty()) co_return Ok();
    if (Passed(deadline)) break;
  }
  LogWarning("the change of a secret is not confirmed by ", space::Join(left, ", "));
  co_return MakeError(ErrorKind::kUnavailable,
                      "the change is stored, but some sandboxes may still use the secret as it "
                      "was; try again");
}

Async<json::object> SharedState::OnSecretChanged(json::object arguments) {
  co_await services_.networks->ReadSecretAgain(
      OrgId::Parse(StringAt(arguments, "org")).value_or(OrgId()), StringAt(arguments, "name"));
  co_return json::object();
}

Async<> SharedState::AskToRelease(std::string worker, VolumeId volume) {
  const json::object arguments = {{"volume", json::string(volume.str())}};
  CO_TRY_ASSIGN(const bool is_there,
                co_await Call(std::move(worker), kReleaseVolume, arguments, kReleaseTimeout));
  if (is_there) co_return Ok();
  co_return co_await ReleaseAbandonedVolumes();
}

Async<json::object> SharedState::OnReleaseVolume(json::object arguments) {
  CO_TRY(co_await services_.sandboxes->volumes().Release(
      VolumeId::Parse(StringAt(arguments, "volume")).value_or(VolumeId())));
  co_return json::object();
}

Async<> SharedState::ReleaseAbandonedVolumes() {
  CO_TRY_ASSIGN(const std::vector<VolumeId> lost,
                co_await store::SharedVolumeTable(database_).ReleaseAbandoned());
  for (const VolumeId& id : lost)
    LogWarning(id.str(), " has lost its worker, and is as it was last stored");
  co_return Ok();
}

Task<> SharedState::Follow(std::string what, std::function<Async<>(Duration)> look) {
  bool failing = false;
  // The services read their rows while they recovered, which has no time limit.
  for (Deadline since = opened_at_;; co_await Sleep(cluster::Jittered(kFollowPause))) {
    const Deadline now = After(0ms);
    const Result<> looked = co_await look(ceil<Duration>(now - since) + kOverlap);
    if (looked) since = now;
    if (!std::exchange(failing, !looked)) LogIfFailed(looked, "reading the changes of ", what);
  }
}

// For when the worker that made a change has died before it could tell this one.
Async<> SharedState::CatchUpOnSecrets(Duration span) {
  CO_TRY_ASSIGN(store::ChangeTable::Counts counts,
                co_await store::ChangeTable(database_, store::ChangeTable::kSecrets).Recent(span));
  for (const auto& [org, count] : counts) {
    if (count != secrets_seen_[org]) co_await services_.networks->ReadSecretAgain(org, "");
  }
  secrets_seen_ = std::move(counts);
  co_return Ok();
}

Task<> SharedState::ClearUpAfterWorkers() {
  const Duration every = 3 * cluster::RenewalInterval(settings_.lease);
  for (;; co_await Sleep(cluster::Jittered(2 * every))) {
    if (!co_await singleton_jobs_.IsMine("abandoned", every)) continue;
    LogIfFailed(co_await ReleaseAbandonedVolumes(), "releasing lost workers' volumes");
    LogIfFailed(co_await services_.builds->FailAbandoned(), "ending lost workers' builds");
    LogIfFailed(co_await store::CycleTable(database_).ReleaseAbandoned(),
                "releasing lost workers' chunks");
  }
}

Async<> SharedState::CollectWhatIsDue(Duration interval) {
  store::CycleTable cycles(database_);
  if (co_await singleton_jobs_.IsMine("parcels", interval)) {
    CO_TRY(co_await cycles.EnterAll());
    LogIfFailed(co_await shared_files_.Collect(settings_.retention, image::Uploads::kLifetime),
                "removing old templates and uploads");
  }
  CO_TRY_ASSIGN(const std::optional<OrgId> org, co_await cycles.TakeDue(interval));
  if (!org) co_return Ok();
  co_return co_await shared_chunks_.Collect(*org, settings_.retention);
}

Task<> SharedState::CollectGarbage() {
  const Duration interval = std::min(settings_.retention / 4, kLongestRound);
  for (;;) {
    co_await Sleep(cluster::Jittered(std::min<Duration>(interval, 30s)));
    LogIfFailed(co_await CollectWhatIsDue(interval), "collecting garbage");
  }
}

}  // namespace space::worker
