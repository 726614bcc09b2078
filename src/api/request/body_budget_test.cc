#include "api/request/body_budget.h"

#include "support/loop.h"

namespace space::api {
namespace {

class BodyBudgetTest : public testing::TestWithParam<std::pair<uint64_t, size_t>> {
 protected:
  static uint64_t size() { return GetParam().first; }

  std::vector<Semaphore::Permit> TakeWholeShare(BodyBudget* budget, const OrgId& org) {
    std::vector<Semaphore::Permit> held(GetParam().second);
    for (Semaphore::Permit& permit : held) permit = loop_.Do(budget->Admit(org, size()));
    return held;
  }

  Loop loop_;
  OrgId greedy_ = OrgId::New();
};

TEST_P(BodyBudgetTest, OneOrganisationsQueueHoldsUpNoOther) {
  BodyBudget budget(kLongEnough);
  std::vector<Semaphore::Permit> held = TakeWholeShare(&budget, greedy_);
  const auto queued = loop_.Start(budget.Admit(greedy_, size()));
  const std::vector<Semaphore::Permit> others = TakeWholeShare(&budget, OrgId::New());
  EXPECT_FALSE(queued->has_value());
  held.pop_back();
  EXPECT_THAT(loop_.Await(queued), IsOk());
}

TEST_P(BodyBudgetTest, AllTogetherAreBoundedAndARefusalCostsNoPlace) {
  BodyBudget budget(1ms);
  std::vector<Semaphore::Permit> held = TakeWholeShare(&budget, greedy_);
  const std::vector<Semaphore::Permit> others = TakeWholeShare(&budget, OrgId::New());
  const OrgId late = OrgId::New();
  EXPECT_THAT(loop_.Await(budget.Admit(late, size())), Fails(ErrorKind::kCapacity));
  EXPECT_THAT(loop_.Await(budget.Admit(late, BodyBudget::kSmall)), IsOk());
  held.clear();
  TakeWholeShare(&budget, late);
}

INSTANTIATE_TEST_SUITE_P(Sizes, BodyBudgetTest,
                         testing::Values(std::pair(BodyBudget::kSmall + 1, size_t{32}),
                                         std::pair(BodyBudget::kMedium + 1, size_t{4})));

}  // namespace
}  // namespace space::api
