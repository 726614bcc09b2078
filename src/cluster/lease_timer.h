// The arithmetic of a lease. This is pure: times come from the caller.
//
// Invariant: no lease is revoked before its holder believes that it has ended. The holder counts
// from before it sent the renewal, the database counts from later, and a revoker adds a margin. A
// revoker must also have reached the database, with no failure and no jump of its clock, for a
// whole lease plus that margin. So after an outage every worker has time to renew.
#pragma once

#include <optional>

#include "cluster/settings.h"
#include "store/worker_table.h"

namespace space::cluster {

class LeaseTimer {
 public:
  explicit LeaseTimer(Duration length) : length_(length) {}

  Duration length() const { return length_; }
  Duration interval() const { return RenewalInterval(length_); }
  Duration margin() const { return std::max<Duration>(interval(), 1s); }
  // Do not call this while a renewal is in flight.
  void Lengthen(Duration length) { length_ = std::max(length_, length); }

  // The end moves only when a renewal was due, because each move must be sent to every gateway.
  Deadline end() const { return end_; }
  bool IsDue(Deadline now) const { return end_ - now <= length_ - interval(); }

  // Records a successful renewal for length().
  void Renewed(Deadline sent, Deadline answered, Timestamp database_time);
  void Failed() { steady_since_.reset(); }

  // Which other workers' leases may be revoked. The answer stays true however late it is used.
  std::optional<store::Overdue> Revocable() const;

 private:
  Duration length_;
  Deadline end_;
  std::optional<Deadline> steady_since_;
  Deadline last_sent_;
  Timestamp last_database_time_;
};

}  // namespace space::cluster
