// This worker's lease: its id, and its row in the worker table, which it keeps renewed.
#pragma once

#include <functional>
#include <memory>

#include "cluster/lease_timer.h"

namespace space::cluster {

class Lease {
 public:
  // `database` must serve only this lease, so that no query delays a renewal. Its time limit should
  // be the interval between renewals.
  Lease(std::unique_ptr<db::Database> database, Duration length)
      : database_(std::move(database)), table_(database_.get()), lease_timer_(length) {}

  // Call this first, and once. It reuses the id in `id_file`, unless that has been revoked.
  Async<> Join(std::string id_file, store::WorkerReport report);
  // Renews the lease when it is due, and within a second of a change in what `describe` returns.
  // Returns once the lease has been revoked or given up.
  Task<> Keep(std::function<store::WorkerReport()> describe);
  // Renews it now, and from now on, for at least `length`.
  Async<> Lengthen(Duration length, store::WorkerReport report);
  // Ends the lease for good. No sandbox of this worker may be running.
  Async<> GiveUp();

  const std::string& id() const { return id_; }
  const LeaseTimer& lease_timer() const { return lease_timer_; }
  bool held() const { return !over_ && !Passed(lease_timer_.end()); }
  bool revoked() const { return revoked_; }

  Condition changed;  // Notified when the lease's end moves, or the lease is over.

 private:
  Async<> Renew(std::optional<store::WorkerReport> report);

  std::unique_ptr<db::Database> database_;
  store::WorkerTable table_;
  LeaseTimer lease_timer_;
  std::string id_;
  std::optional<store::WorkerReport> reported_;  // Empty if the stored report is unknown.
  bool over_ = false;
  bool revoked_ = false;
  Semaphore renewing_{1};
};

}  // namespace space::cluster
