#include "store/quota_table.h"

#include "store/sandbox_table.h"
#include "store/volume_table.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

using enum Quota;

class QuotaTableTest : public StoreFixture {
 protected:
  Sandbox Make(SandboxState state = SandboxState::kCreating, uint32_t vcpu = 1) {
    return {.id = SandboxId::New(), .org = org_, .spec = {.shape = {vcpu, 512}}, .state = state};
  }
  Result<> Apply(const Change& change) { return Await(sandboxes_.Apply(&change)); }
  Result<> Add(const Sandbox& sandbox) { return Apply({.created = {sandbox}}); }
  Result<> Wake(const Sandbox& sandbox) { return Await(quotas_.AdmitWake(org_, sandbox.id)); }
  void Limit(Quota quota, std::optional<int64_t> amount) {
    Do(quotas_.Set(org_, {{quota, amount}}));
  }

  QuotaTable quotas_{database_.get()};
  SandboxTable sandboxes_{database_.get()};
};

TEST_F(QuotaTableTest, AChangeLeavesTheOtherLimits) {
  Limit(kVcpu, 4);
  Limit(kRequests, 0);
  EXPECT_EQ(Do(quotas_.Limits(org_)), (Amounts{{kVcpu, 4}, {kRequests, 0}}));
  Limit(kVcpu, std::nullopt);
  EXPECT_EQ(Do(quotas_.Limits(org_)), (Amounts{{kRequests, 0}}));
  EXPECT_TRUE(Do(quotas_.Limits(other_org_)).empty());
}

TEST_F(QuotaTableTest, OnlyItsOwnVisibleSandboxesCountAndSuspendedOnesOnlyOnce) {
  Limit(kVcpu, 3);
  Sandbox hidden = Make(SandboxState::kRunning, 8);
  hidden.spec.hidden = true;
  Sandbox theirs = Make(SandboxState::kRunning, 8);
  theirs.org = other_org_;
  for (const Sandbox& each :
       {hidden, theirs, Make(SandboxState::kSuspended, 8), Make(SandboxState::kPaused, 2)})
    Must(Add(each));
  EXPECT_THAT(Add(Make(SandboxState::kCreating, 2)), Fails(ErrorKind::kExhausted, "vcpu 2 of 3"));
  EXPECT_THAT(Apply({.created = {Make(), Make()}}), Fails(ErrorKind::kExhausted));
  Must(Add(Make()));
  EXPECT_EQ(Do(quotas_.Usage(org_)),
            (Amounts{{kSandboxes, 3}, {kRunning, 2}, {kVcpu, 3}, {kMemory, 1024}, {kVolumes, 0}}));
  Limit(kVcpu, std::nullopt);
  Limit(kSandboxes, 3);
  EXPECT_THAT(Add(Make()), Fails(ErrorKind::kExhausted, "sandboxes 3 of 3"));
}

TEST_F(QuotaTableTest, CreatesAndWakesAtOnceDoNotExceedIt) {
  std::vector<Sandbox> asleep;
  std::vector<Change> changes;
  for (int i = 0; i < 8; ++i) {
    Must(Add(asleep.emplace_back(Make(SandboxState::kSuspended))));
    changes.push_back({.created = {Make()}});
  }
  Limit(kRunning, 5);
  std::vector<Pending<Result<>>> tries;
  for (size_t i = 0; i < changes.size(); ++i) {
    tries.push_back(Start(sandboxes_.Apply(&changes[i])));
    tries.push_back(Start(quotas_.AdmitWake(org_, asleep[i].id)));
  }
  int admitted = 0;
  for (const auto& each : tries) admitted += int{Await(each).has_value()};
  EXPECT_EQ(admitted, 5);
}

TEST_F(QuotaTableTest, AWakeCountsOnceAndUntilTheNextSuspend) {
  Sandbox first = Make(SandboxState::kSuspended);
  const Sandbox second = Make(SandboxState::kSuspended);
  Must(Apply({.created = {first, second}}));
  Limit(kRunning, 1);
  Limit(kSandboxes, 0);
  Must(Wake(first));
  Must(Wake(first));
  EXPECT_THAT(Wake(second), Fails(ErrorKind::kExhausted, "running 1 of 1"));
  first.state = SandboxState::kRunning;
  Must(Apply({.sandbox = first}));
  EXPECT_EQ(Do(quotas_.Usage(org_)).at(kRunning), 1);
  first.state = SandboxState::kSuspended;
  first.manifest = "newer";
  Must(Apply({.sandbox = first}));
  Must(Wake(second));
}

TEST_F(QuotaTableTest, AFirstQuotaAppliesToTheNextWake) {
  const Sandbox sandbox = Make(SandboxState::kSuspended);
  Must(Add(sandbox));
  Must(Wake(sandbox));
  Limit(kMemory, 511);
  EXPECT_THAT(Wake(sandbox), Fails(ErrorKind::kExhausted, "memory_mib 0 of 511"));
}

TEST_F(QuotaTableTest, VolumesCountByTheirSize) {
  VolumeTable volumes(database_.get());
  Limit(kVolumes, 300);
  Do(volumes.Add({VolumeId::New(), org_, "a", 200}));
  EXPECT_THAT(Await(volumes.Add({VolumeId::New(), org_, "b", 101})),
              Fails(ErrorKind::kExhausted, "volume_mib 200 of 300"));
  Do(volumes.Add({VolumeId::New(), org_, "b", 100}));
}

TEST_F(QuotaTableTest, RequestsAddUpWithinAPeriod) {
  EXPECT_EQ(Do(quotas_.CountRequests(org_, 7, 2)), 2);
  EXPECT_EQ(Do(quotas_.CountRequests(org_, 7, 3)), 5);
  EXPECT_EQ(Do(quotas_.CountRequests(other_org_, 7, 0)), 0);
  EXPECT_EQ(Do(quotas_.CountRequests(org_, 8, 1)), 1);
  EXPECT_EQ(Do(quotas_.CountRequests(org_, 7, 1)), 2);
  EXPECT_EQ(Do(quotas_.CountRequests(org_, 8, 0)), 2);
}

}  // namespace
}  // namespace space::store
