// Follows what other workers change in the shared database, and does this worker's share of the
// cluster's clean-up.
#pragma once

#include "cluster/singleton_jobs.h"
#include "image/builds.h"
#include "worker/bucket.h"
#include "worker/other_workers.h"

namespace space::worker {

class SharedState {
 public:
  struct Parts {
    db::Database* database = nullptr;
    Bucket* bucket = nullptr;
    cluster::Calls* calls = nullptr;
    OtherWorkers* others = nullptr;
    sandbox::Sandboxes* sandboxes = nullptr;
    egress::Networks* networks = nullptr;
    image::Builds* builds = nullptr;
  };
  // Before the sandboxes are recovered, so that it misses no change.
  SharedState(const Executor& executor, cluster::Settings settings, Parts parts);

  // After they are.
  void Start();
  cluster::SingletonJobs& singleton_jobs() { return singleton_jobs_; }

 private:
  Async<json::object> OnSecretChanged(json::object arguments);
  Async<json::object> OnReleaseVolume(json::object arguments);
  // Calls `look` with a span that reaches back to before its last success.
  Task<> Follow(std::string what, std::function<Async<>(Duration)> look);
  Async<> CatchUpOnSecrets(Duration span);
  Task<> ClearUpAfterWorkers();
  Task<> CollectGarbage();
  Async<> CollectWhatIsDue(Duration interval);

  cluster::Settings settings_;
  Parts parts_;
  cluster::SingletonJobs singleton_jobs_;
  Deadline opened_at_ = After(0ms);
  store::ChangeTable::Counts secrets_seen_;
  TaskGroup tasks_;
};

}  // namespace space::worker
