// Calls that this worker makes to the others.
#pragma once

#include "sandbox/state/cluster.h"
#include "worker/identity.h"

namespace space::worker {

class OtherWorkers final : public sandbox::Cluster {
 public:
  // The names of the calls.
  static constexpr const char* kArrived = "arrived";
  static constexpr const char* kSecretChanged = "secret-changed";
  static constexpr const char* kReleaseVolume = "release-volume";

  OtherWorkers(const Executor& executor, db::Database* database, const Identity* identity,
               Duration lease)
      : database_(database), identity_(identity), lease_(lease), tasks_(executor) {}

  Async<std::optional<store::Home>> FindHome(std::string machine, int64_t memory_mib) override;
  void NoteDeparture(store::Home home) override;
  Async<> AskToRelease(std::string worker, VolumeId volume) override;

  // Has that worker look for sandboxes that it has been given.
  Task<> Tell(store::Home home);
  // Returns once all workers that may hold the secret have read it again.
  Async<> SpreadSecret(OrgId org, std::string name);
  Async<> ReleaseAbandonedVolumes();
  uint64_t departures() const { return departures_; }

 private:
  // False if the worker is gone for good.
  Async<bool> Call(std::string worker, std::string name, json::object arguments, Duration timeout);

  db::Database* database_;
  const Identity* identity_;
  Duration lease_;
  uint64_t departures_ = 0;
  TaskGroup tasks_;
};

}  // namespace space::worker
