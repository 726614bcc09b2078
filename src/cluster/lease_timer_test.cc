#include "cluster/lease_timer.h"

#include "support/property.h"

namespace space::cluster {
namespace {

constexpr Duration kLength = 15s;

Deadline At(Duration time) { return Deadline(1h + time); }
Timestamp InDatabase(Duration time) { return Timestamp(1000h + time); }
void RenewAt(LeaseTimer& lease_timer, Duration time) {
  lease_timer.Renewed(At(time), At(time), InDatabase(time));
}

bool MayRevoke(const LeaseTimer& revoker, Timestamp expires_at) {
  const std::optional<store::Overdue> overdue = revoker.Revocable();
  return overdue && expires_at < overdue->ended_before && kLength <= overdue->longest;
}

TEST(LeaseTimer, CountsFromBeforeItAskedAndMovesOnlyWhenDue) {
  LeaseTimer lease_timer(kLength);
  EXPECT_TRUE(lease_timer.IsDue(At(0s)));
  lease_timer.Renewed(At(0s), At(4s), InDatabase(4s));
  EXPECT_EQ(lease_timer.end(), At(15s));
  RenewAt(lease_timer, 4900ms);
  EXPECT_EQ(lease_timer.end(), At(15s));
  RenewAt(lease_timer, 5s);
  EXPECT_EQ(lease_timer.end(), At(20s));
  lease_timer.Lengthen(2min);
  RenewAt(lease_timer, 6s);
  EXPECT_EQ(lease_timer.end(), At(126s));
}

// The worst case: it begins as a renewal falls due, and a try that stalls begins just as it ends.
TEST(LeaseTimer, TheDefaultLeaseOutlastsAFailoverOfTwoMinutes) {
  LeaseTimer lease_timer(Settings().lease);
  RenewAt(lease_timer, 0s);
  Duration due = 0s;
  while (!lease_timer.IsDue(At(due))) due += 1s;
  EXPECT_LT(At(due + 1s + 120s + lease_timer.interval() + 1s), lease_timer.end());
}

TEST(LeaseTimer, ByDefaultADeadWorkerIsRevokedWithinThreeMinutes) {
  const Duration lease = Settings().lease;
  LeaseTimer revoker(lease);
  for (Duration time = 0s; time <= 170s; time += revoker.interval()) RenewAt(revoker, time);
  const store::Overdue overdue = revoker.Revocable().value();
  EXPECT_LT(InDatabase(lease), overdue.ended_before);
  EXPECT_LE(lease, overdue.longest);
}

TEST(LeaseTimer, AfterAnOutageEveryoneHasAWholeLeaseToRenew) {
  for (const bool noticed : {true, false}) {
    LeaseTimer lease_timer(kLength);
    for (Duration time = 0s; time <= 60s; time += 5s) RenewAt(lease_timer, time);
    EXPECT_TRUE(MayRevoke(lease_timer, InDatabase(54s)));
    EXPECT_FALSE(MayRevoke(lease_timer, InDatabase(55s)));
    if (noticed) lease_timer.Failed();
    const Duration back = noticed ? 65s : 600s;
    for (Duration time = 0s; time <= 20s; time += 5s) {
      RenewAt(lease_timer, back + time);
      EXPECT_EQ(MayRevoke(lease_timer, InDatabase(0s)), time == 20s);
    }
  }
}

// The holder renews for a while and dies. Messages are late or lost, the two hosts' clocks are far
// apart, and the database's leaps ahead once.
RC_GTEST_PROP(LeaseTimer, NoLeaseIsRevokedBeforeItsEndAndADeadOneIsSoonAfter, ()) {
  const auto any = [](Duration limit) { return Duration(AnyBelow(limit.count())); };
  const Duration apart = any(100h);
  const Duration dies_at = any(60s);
  const Duration leaps_at = any(80s);
  const Duration leap = AnyBelow(2) == 0 ? any(3s) : any(1h);
  const auto database = [&](Duration time) {
    return InDatabase(time < leaps_at ? time : time + leap);
  };
  LeaseTimer holder(kLength);
  LeaseTimer revoker(kLength);
  RenewAt(holder, 0s);
  Timestamp expires_at = InDatabase(kLength);

  for (Duration now = 0s; !MayRevoke(revoker, expires_at) || At(now) < holder.end();) {
    RC_ASSERT(!MayRevoke(revoker, expires_at));
    RC_ASSERT(now < 130s);
    const Duration sent = now + any(2s) + 1s;
    const Duration executed = sent + any(200ms);
    now = executed + any(200ms);
    const bool lost = now < 80s && AnyBelow(30) == 0;
    if (sent < dies_at && AnyBelow(2) == 0) {
      expires_at = std::max(expires_at, database(executed) + kLength);
      if (!lost) holder.Renewed(At(sent), At(now), database(executed));
    } else if (lost) {
      revoker.Failed();
    } else {
      revoker.Renewed(At(sent + apart), At(now + apart), database(executed));
    }
  }
}

}  // namespace
}  // namespace space::cluster
