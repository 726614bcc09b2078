// What a worker shares with the others, apart from who owns which sandbox: it opens the bucket,
// joins the services to it, hears of others' changes, and does its share of the fleet's chores.
#pragma once

#include "api/metrics.h"
#include "cli/serve_worker.h"
#include "cluster/chores.h"
#include "image/builds.h"
#include "snapshot/cached_store.h"

namespace space::cli {

class FleetState {
 public:
  struct Services {
    sandbox::Worker* worker = nullptr;
    sandbox::Sandboxes* sandboxes = nullptr;
    egress::Networks* networks = nullptr;
    image::Builds* builds = nullptr;
  };

  // `fleet` has its id and its peers.
  static Async<std::unique_ptr<FleetState>> Open(Executor executor, store::Database* database,
                                                 Fleet* fleet, cluster::Settings settings,
                                                 std::string cache_directory);

  snapshot::CachedStore* chunks() { return cache_.get(); }
  cluster::Chores& chores() { return chores_; }

  void AddMetrics(api::Metrics* metrics) const;

  // Before any of them is opened or recovered.
  void Join(Services services);
  // After that.
  void Start();

 private:
  FleetState(const Executor& executor, store::Database* database, Fleet* fleet,
             cluster::Settings settings, std::unique_ptr<snapshot::BlobStore> bucket,
             std::unique_ptr<snapshot::CachedStore> cache);

  // False if the worker is gone for good.
  Async<bool> Call(std::string worker, std::string name, json::object arguments, Duration patience);
  Async<> SpreadSecret(OrgId org, std::string name);
  Async<json::object> OnSecretChanged(json::object arguments);
  Async<> AskToRelease(std::string worker, VolumeId volume);
  Async<json::object> OnReleaseVolume(json::object arguments);
  Async<> ReleaseAbandonedVolumes();

  // Calls `look` with a span that reaches back to before its last success.
  Task<> Follow(std::string what, std::function<Async<>(Duration)> look);
  Async<> CatchUpOnSecrets(Duration span);
  Task<> ClearUpAfterWorkers();
  Task<> CollectGarbage();
  Async<> CollectWhatIsDue(Duration interval);

  store::Database* database_;
  Fleet* fleet_;
  cluster::Settings settings_;
  std::unique_ptr<snapshot::BlobStore> bucket_;
  std::unique_ptr<snapshot::CachedStore> cache_;
  sandbox::SharedChunks shared_chunks_;
  sandbox::Parcels parcels_;
  cluster::Chores chores_;
  Services services_;
  Deadline opened_at_ = After(0ms);
  store::ChangeTable::Counts secrets_seen_;
  TaskGroup tasks_;
};

}  // namespace space::cli
