#include "api/access/rate_limits.h"

#include "support/failing_database.h"
#include "support/property.h"
#include "support/store_fixture.h"

namespace space::api {
namespace {

class RateLimitsTest : public store::StoreFixture {
 protected:
  int Admitted(RateLimits* limits, int tries, int64_t per_minute) {
    int admitted = 0;
    while (tries-- > 0) admitted += int{Await(limits->Admit(org_, per_minute, now_)).has_value()};
    return admitted;
  }

  Timestamp now_ = Timestamp(1000h);
  store::FailingDatabase failing_{database_.get()};
  store::QuotaTable table_{&failing_};
};

TEST_F(RateLimitsTest, OneMachineAdmitsExactlyTheLimitInEachMinute) {
  RateLimits limits(nullptr);
  EXPECT_EQ(Admitted(&limits, 9, 5), 5);
  now_ += 45s;
  const Result<> refused = Await(limits.Admit(org_, 5, now_));
  ASSERT_THAT(refused, Fails(ErrorKind::kExhausted));
  EXPECT_EQ(RetryAfter(refused.error()), "15");
  Do(limits.Admit(other_org_, 5, now_));
  EXPECT_EQ(Admitted(&limits, 9, 7), 2);
  now_ += 15s;
  EXPECT_EQ(Admitted(&limits, 9, 5), 5);
}

RC_GTEST_FIXTURE_PROP(RateLimitsTest, WorkersTogetherStayNearTheLimit, ()) {
  const auto limit = static_cast<int64_t>(AnyBelow(45));
  std::vector<RateLimits> workers(3, RateLimits(&table_));
  int64_t admitted = 0;
  for (int i = 0; i < 70; ++i) {
    now_ += Duration(AnyBelow(500));
    admitted += Admitted(&workers[AnyBelow(workers.size())], 1, limit);
  }
  RC_ASSERT(admitted >= limit);
  RC_ASSERT(admitted <= limit + std::ssize(workers) * (limit / 20 + 1));
}

TEST_F(RateLimitsTest, WithoutItsDatabaseAWorkerCountsAloneAndDoesNotKeepAsking) {
  RateLimits limits(&table_);
  failing_.down = true;
  EXPECT_EQ(Admitted(&limits, 20, 10), 10);
  EXPECT_EQ(failing_.calls, 1);
}

}  // namespace
}  // namespace space::api
