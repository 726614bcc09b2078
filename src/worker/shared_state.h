// What a worker shares with the others, apart from who owns which sandbox: it opens the bucket,
// joins the services to it, hears of others' changes, and does its share of the cluster's chores.
#pragma once

#include "api/monitoring/metrics.h"
#include "cluster/singleton_jobs.h"
#include "image/builds.h"
#include "snapshot/cached_store.h"
#include "worker/identity.h"

namespace space::worker {

class SharedState {
 public:
  struct Services {
    host::VmHost* worker = nullptr;
    sandbox::Sandboxes* sandboxes = nullptr;
    egress::Networks* networks = nullptr;
    image::Builds* builds = nullptr;
  };

  // `cluster` has its id and its peers.
  static Async<std::unique_ptr<SharedState>> Open(Executor executor, db::Database* database,
                                                  Identity* identity, cluster::Settings settings,
                                                  std::string cache_directory);

  snapshot::CachedStore* chunks() { return cache_.get(); }
  cluster::SingletonJobs& singleton_jobs() { return singleton_jobs_; }

  void AddMetrics(api::Metrics* metrics) const;

  // Before any of them is opened or recovered.
  void Join(Services services);
  // After that.
  void Start();

 private:
  SharedState(const Executor& executor, db::Database* database, Identity* identity,
              cluster::Settings settings, std::unique_ptr<snapshot::BlobStore> bucket,
              std::unique_ptr<snapshot::CachedStore> cache);

  // False if the worker is gone for good.
  Async<bool> Call(std::string worker, std::string name, json::object arguments, Duration timeout);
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

  db::Database* database_;
  Identity* identity_;
  cluster::Settings settings_;
  std::unique_ptr<snapshot::BlobStore> bucket_;
  std::unique_ptr<snapshot::CachedStore> cache_;
  host::SharedChunks shared_chunks_;
  host::SharedFiles shared_files_;
  cluster::SingletonJobs singleton_jobs_;
  Services services_;
  Deadline opened_at_ = After(0ms);
  store::ChangeTable::Counts secrets_seen_;
  TaskGroup tasks_;
};

}  // namespace space::worker
