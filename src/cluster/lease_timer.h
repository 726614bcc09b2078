// The arithmetic of a lease. This is pure: times come from the caller.
//
// The invariant: no lease is revoked before its holder's own end for it has passed. The holder
// counts from before it asked, on its monotonic clock; the database counts from later, on its own;
// and a revoker adds a margin. A revoker must also have had the database, with no failure and no
// leap of its clock, for that whole lease and margin. So after an outage all have time to renew.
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
  // Between renewals.
  void Lengthen(Duration length) { length_ = std::max(length_, length); }

  // It moves only with a renewal that was due, as every gateway has to be told.
  Deadline end() const { return end_; }
  bool IsDue(Deadline now) const { return end_ - now <= length_ - interval(); }

  // A renewal for length().
  void Renewed(Deadline sent, Deadline answered, Timestamp database_time);
  void Failed() { steady_since_.reset(); }

  // Which of the others' leases it may revoke. That stays true however late it is acted on.
  std::optional<store::Overdue> Revocable() const;

 private:
  Duration length_;
  Deadline end_;
  std::optional<Deadline> steady_since_;
  Deadline last_sent_;
  Timestamp last_database_time_;
};

}  // namespace space::cluster
