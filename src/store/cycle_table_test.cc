#include "store/cycle_table.h"

#include "store/worker_table.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class CycleTableTest : public StoreFixture {
 protected:
  CycleTable table_{database_.get()};
};

TEST_F(CycleTableTest, ACycleIsOpenForAsLongAsItIsHeld) {
  const uint32_t held = Do(table_.Hold(org_, "a", "first"));
  const OpenCycles open = Do(table_.Advance(org_));
  EXPECT_EQ(open.oldest, held);
  EXPECT_GT(open.newest, held);
  EXPECT_EQ(Do(table_.Hold(org_, "a", "second")), open.newest);
  Do(table_.Release("first"));
  EXPECT_EQ(Do(table_.Advance(org_)).oldest, open.newest);
  const OpenCycles theirs = Do(table_.Advance(other_org_));
  EXPECT_EQ(theirs.oldest, theirs.newest);
}

TEST_F(CycleTableTest, OnlyTheHoldsOfWorkersThatAreGoneAreAbandoned) {
  Do(WorkerTable(database_.get()).Register("alive", {}, 1h));
  Do(table_.Hold(org_, "gone", "first"));
  Do(table_.Advance(org_));
  const uint32_t held = Do(table_.Hold(org_, "alive", "second"));
  Do(table_.ReleaseAbandoned());
  EXPECT_EQ(Do(table_.Advance(org_)).oldest, held);
}

TEST_F(CycleTableTest, ARoundIsDueForOneWorkerInEachInterval) {
  Do(table_.Hold(org_, "a", "hold"));
  Do(table_.EnterAll());
  EXPECT_TRUE(Do(table_.TakeDue(1h)) == org_);
  EXPECT_FALSE(Do(table_.TakeDue(1h)));
}

}  // namespace
}  // namespace space::store
