#include "store/worker_table.h"

#include "store/sandbox_table.h"
#include "support/failing_database.h"
#include "support/store_fixture.h"

namespace space::store {
namespace {

class WorkerTableTest : public StoreFixture {
 protected:
  static WorkerReport Report(std::string machine = "m", int64_t free_mib = 1024) {
    return {.address = "a:1",
            .machine = std::move(machine),
            .max_sandboxes = 10,
            .max_memory_mib = 2048,
            .memory_mib = 2048 - free_mib};
  }
  Sandbox Add(std::string owner) {
    const Sandbox sandbox{.id = SandboxId::New(), .org = org_, .owner = std::move(owner)};
    const Change change{.created = {sandbox}};
    Do(sandboxes_.Apply(&change));
    return sandbox;
  }
  Result<> Write(Sandbox sandbox, std::string writer) {
    ++sandbox.revision;
    const Change change{.sandbox = std::move(sandbox), .writer = std::move(writer)};
    return Await(sandboxes_.Apply(&change));
  }
  std::string OwnerOf(const Sandbox& sandbox) {
    return Do(sandboxes_.Find(org_, sandbox.id)).value().owner;
  }

  const Overdue any_{Now() + 24h, 24h};
  WorkerTable workers_{database_.get()};
  SandboxTable sandboxes_{database_.get()};
};

TEST_F(WorkerTableTest, KeepsAReportUntilThereIsAnother) {
  WorkerReport report{"a:1", "m", true, 1, 2, 3, 4, 5, 6, "qemu", "7.2", "tcg"};
  report.pools = {{"base", "org", {2, 256, 128}, 7, 8, 9}};
  report.cached = {"x", "y"};
  Do(workers_.Register("w", report, 1h));
  const Timestamp first = Do(workers_.All()).at(0).changed_at;
  EXPECT_TRUE(Do(workers_.Renew("w", 1h)));
  EXPECT_TRUE(Do(workers_.All()).at(0).report == report);
  EXPECT_THAT(Do(workers_.ChangedSince(first + 1us)), IsEmpty());
  Do(workers_.Renew("w", 1h, Report()));
  EXPECT_TRUE(Do(workers_.ChangedSince(first + 1us)).at(0).report == Report());
}

TEST_F(WorkerTableTest, ALeaseNeverGetsShorter) {
  Do(workers_.Register("w", Report(), 1h));
  Do(workers_.Renew("w", 1s));
  EXPECT_GT(Do(workers_.Leases()).at(0).remaining, 50min);
}

TEST_F(WorkerTableTest, ASilentWorkerIsTheLastChoiceWhileItsLeaseLasts) {
  Do(workers_.Register("silent", Report(), 1h));
  EXPECT_FALSE(Do(workers_.Leases()).at(0).silent);
  Do(database_->Run("UPDATE workers SET expires_at = expires_at - 20000000"));
  EXPECT_TRUE(Do(workers_.Leases()).at(0).silent);
  Do(workers_.Register("full", Report("m", 0), 1h));
  EXPECT_EQ(Do(workers_.FindHome("m", 512, "")).value().id, "full");
  Do(workers_.Renew("silent", 1h));
  EXPECT_EQ(Do(workers_.FindHome("m", 512, "")).value().id, "silent");
}

TEST_F(WorkerTableTest, OnlyWhatIsOverdueIsRevokedAndThatIsForGood) {
  for (const char* id : {"dead", "late"}) Do(workers_.Register(id, Report(), -1min));
  Do(workers_.Register("live", Report(), 1h));
  const Sandbox lost = Add("dead");
  const Sandbox kept = Add("late");
  EXPECT_TRUE(Do(workers_.Renew("late", 1h)));
  EXPECT_THAT(Do(workers_.Revoke({Now() - 1h, 24h})), IsEmpty());
  EXPECT_THAT(Do(workers_.Revoke({any_.ended_before, -2min})), IsEmpty());
  EXPECT_THAT(Do(workers_.Revoke(any_)), ElementsAre("dead"));

  EXPECT_FALSE(Do(workers_.Renew("dead", 1h)));
  EXPECT_EQ(DetailOf(Write(lost, "dead"), "reason"), kFenced.code);
  EXPECT_FALSE(Await(database_->Transact({SandboxTable::Fence(lost.id, "dead")})));
  EXPECT_THAT(Write(kept, "late"), IsOk());
  EXPECT_EQ(Do(sandboxes_.Strays(10)).size(), 1U);
  EXPECT_TRUE(Do(sandboxes_.Assign(lost.id, "live")));
  EXPECT_FALSE(Do(sandboxes_.Assign(lost.id, "late")));
  EXPECT_EQ(OwnerOf(lost), "live");
}

TEST_F(WorkerTableTest, AnOldWriteFailsEvenIfItsWorkerHasTheSandboxAgain) {
  const Sandbox returned = Add("w");
  Do(workers_.Leave("w"));
  Do(sandboxes_.Assign(returned.id, "w"));
  EXPECT_EQ(DetailOf(Write(returned, "w"), "reason"), kFenced.code);

  const Sandbox before_restart = Add("v");
  FailingDatabase shared(database_.get());
  shared.shared = true;
  const Sandbox inherited = Do(SandboxTable(&shared).Inherit("v")).at(0);
  EXPECT_EQ(DetailOf(Write(before_restart, "v"), "reason"), kFenced.code);
  EXPECT_THAT(Write(inherited, "v"), IsOk());
}

TEST_F(WorkerTableTest, WhatWasGivenToAWorkerThatIsGoneBecomesAStray) {
  Do(workers_.Register("late", Report(), -1min));
  const Sandbox kept = Add("late");
  const Sandbox left = Add("gone");
  Do(sandboxes_.DisownFromGone());
  EXPECT_EQ(OwnerOf(kept), "late");
  EXPECT_EQ(OwnerOf(left), "");
}

TEST_F(WorkerTableTest, AHomeIsAliveAndItsMachineCountsBeforeItsRoom) {
  const auto home = [&](std::string machine, std::string except = "") {
    return Do(workers_.FindHome(std::move(machine), 512, std::move(except))).value_or(Home()).id;
  };
  WorkerReport draining = Report();
  draining.draining = true;
  Do(workers_.Register("draining", draining, 1h));
  Do(workers_.Register("dead", Report(), -1min));
  EXPECT_EQ(home("m"), "");
  Do(workers_.Register("other", Report("n"), 1h));
  EXPECT_EQ(home("m"), "other");
  Do(workers_.Register("full", Report("m", 511), 1h));
  EXPECT_EQ(home("m"), "full");
  EXPECT_EQ(home(""), "other");
  Do(workers_.Register("best", Report("m", 512), 1h));
  EXPECT_EQ(home("m"), "best");
  EXPECT_EQ(home("m", "best"), "full");
}

TEST_F(WorkerTableTest, AHomesMachineNeedNotBeTheSameToLoadTheMemory) {
  const auto on = [](std::string_view kernel) {
    return StrCat("qemu 7.2 (kvm, device set 1, Linux ", kernel, ") on a CPU 1 2 3 4 5 6");
  };
  Do(workers_.Register("older", Report(on("5.15")), 1h));
  EXPECT_FALSE(Do(workers_.FindHome(on("6.1"), 512, "")).value().can_load);
  Do(workers_.Register("newer", Report(on("6.12"), 0), 1h));
  const Home home = Do(workers_.FindHome(on("6.1"), 512, "")).value();
  EXPECT_EQ(std::tuple(home.id, home.can_load, home.has_room), std::tuple("newer", true, false));
}

}  // namespace
}  // namespace space::store
