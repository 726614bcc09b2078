#include "store/idempotency_table.h"

#include "support/store_fixture.h"

namespace space::store {
namespace {

class IdempotencyTableTest : public StoreFixture {
 protected:
  // The claim that holds the one scope, which is kept for ten seconds.
  Claim Acquire(const OrgId& org, std::string fingerprint, Duration now) {
    return Do(table_.Acquire({org, "scope", std::move(fingerprint), RequestId::New()},
                             Timestamp(now), 10s));
  }

  IdempotencyTable table_{database_.get()};
};

TEST_F(IdempotencyTableTest, TheFirstClaimHoldsUntilItExpires) {
  Claim first = Acquire(org_, "first", 0s);
  first.reply = "saved";
  Do(table_.SaveReply(first));
  const Claim retry = Acquire(org_, "second", 10s);
  EXPECT_EQ(retry.fingerprint, "first");
  EXPECT_EQ(retry.request, first.request);
  EXPECT_EQ(retry.reply, "saved");
  EXPECT_EQ(Acquire(other_org_, "theirs", 10s).fingerprint, "theirs");
  EXPECT_EQ(Acquire(org_, "late", 10001ms).fingerprint, "late");
}

TEST_F(IdempotencyTableTest, OnlyTheHolderCanReplyOrRelease) {
  Claim expired = Acquire(org_, "expired", 0s);
  const Claim holder = Acquire(org_, "holder", 11s);
  expired.reply = "stale";
  Do(table_.SaveReply(expired));
  Do(table_.Release(expired));
  EXPECT_EQ(Acquire(org_, "next", 12s).fingerprint, "holder");
  EXPECT_EQ(Acquire(org_, "next", 12s).reply, "");
  Do(table_.Release(holder));
  EXPECT_EQ(Acquire(org_, "next", 12s).fingerprint, "next");
}

TEST_F(IdempotencyTableTest, AKeyThatASecondTryHasTakenUpIsNotFreed) {
  const Claim first = Acquire(org_, "same", 0s);
  Acquire(org_, "same", 1s);
  Do(table_.Release(first));
  EXPECT_EQ(Acquire(org_, "same", 2s).request, first.request);
}

TEST_F(IdempotencyTableTest, ForgetsOnlyWhatHasExpired) {
  Acquire(org_, "old", 0s);
  Acquire(other_org_, "young", 5s);
  Do(table_.ForgetExpired(Timestamp(11s)));
  EXPECT_EQ(Do(database_->Run("SELECT fingerprint FROM idempotency_keys")),
            db::Rows{db::Row{"young"}});
}

}  // namespace
}  // namespace space::store
