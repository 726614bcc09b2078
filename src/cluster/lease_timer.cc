#include "cluster/lease_timer.h"

namespace space::cluster {

void LeaseTimer::Renewed(Deadline sent, Deadline answered, Timestamp database_time) {
  if (steady_since_) {
    const bool leapt = database_time - last_database_time_ > answered - last_sent_ + margin() / 10;
    // A process that was frozen has seen no failure, and may have slept through an outage.
    if (leapt || answered >= end_) steady_since_.reset();
  }
  if (!steady_since_) steady_since_ = answered;
  last_sent_ = sent;
  last_database_time_ = database_time;
  if (IsDue(sent)) end_ = sent + length_;
}

std::optional<store::Overdue> LeaseTimer::Revocable() const {
  if (!steady_since_) return std::nullopt;
  const Duration longest = floor<Duration>(last_sent_ - *steady_since_) - margin();
  if (longest <= 0ms) return std::nullopt;
  return store::Overdue{last_database_time_ - margin(), longest};
}

}  // namespace space::cluster
