// Follows what other workers change in the shared database, and does this worker's share of the
// cluster's clean-up.
#pragma once

#include "cluster/singleton_jobs.h"
#include "worker/parts.h"

namespace space::worker {

class SharedState {
 public:
  // Construct it before the sandboxes are recovered, so that it misses no change.
  SharedState(const Executor& executor, cluster::Settings settings, Parts parts);

  // Call after the sandboxes are recovered.
  void Start();
  cluster::SingletonJobs& singleton_jobs() { return singleton_jobs_; }

 private:
  Async<json::object> OnSecretChanged(json::object arguments);
  Async<json::object> OnReleaseVolume(json::object arguments);
  // Calls `look` with a span that reaches back to before its last success.
  Task<> Follow(std::string what, std::function<Async<>(Duration)> look);
  Async<> CatchUpOnSecrets(Duration span);
  Task<> CleanUpAfterLostWorkers();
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
