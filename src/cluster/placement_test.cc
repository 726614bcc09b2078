#include "cluster/placement.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "support/property.h"

namespace space::cluster {
namespace {

const Need kBase{.name = "base", .memory_mib = 512};

std::vector<Candidate> Empty(size_t count) {
  std::vector<Candidate> workers;
  workers.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    workers.push_back({.id = StrCat('w', i),
                       .accepts = true,
                       .runtime = "qemu",
                       .machine = "one",
                       .max_sandboxes = 100,
                       .max_memory_mib = uint64_t{100} * 512});
  }
  return workers;
}

std::string Choose(const std::vector<Candidate>& workers, const Need& need,
                   const std::vector<std::string>& tried = {}) {
  std::mt19937_64 random(1);
  const std::optional<size_t> index = Place(workers, need, tried, random);
  return index ? workers[*index].id : "none";
}

TEST(Placement, PrefersAWarmVmAndThenACachedTemplate) {
  std::vector<Candidate> workers = Empty(50);
  workers[7].cached = {"base"};
  EXPECT_EQ(Choose(workers, kBase), "w7");
  workers[30].pools = {{"", "base", 512, 1}};
  EXPECT_EQ(Choose(workers, kBase), "w30");
  workers[30].sandboxes = 90;
  EXPECT_EQ(Choose(workers, kBase), "w7");
}

TEST(Placement, APoolOfAnotherOrganisationOrShapeIsNotWarm) {
  std::vector<Candidate> workers = Empty(3);
  workers[0].pools = {{"theirs", "app:latest", 512, 4}};
  workers[1].pools = {{"ours", "app:latest", 1024, 4}};
  workers[2].pools = {{"ours", "app:latest", 512, 1}};
  workers[2].sandboxes = 10;
  const Need need{.org = "ours", .name = "app:latest", .memory_mib = 512};
  EXPECT_EQ(Choose(workers, need), "w2");
  EXPECT_EQ(Choose(workers, need, {"w2"}), "w1");
}

TEST(Placement, SavedMemoryGoesToAWorkerThatCanLoadIt) {
  const auto machine = [](std::string_view format, std::string_view kernel) {
    return StrCat("firecracker 1.17.0 (kvm, device set 1, snapshot format ", format, ", Linux ",
                  kernel, ") on a CPU 1 2 3 4 5 6");
  };
  std::vector<Candidate> workers = Empty(3);
  workers[0].machine = machine("12.0.0", "6.1");
  workers[1].machine = machine("11.0.0", "5.15");
  workers[2].machine = machine("11.0.0", "6.12");
  workers[2].sandboxes = 99;
  EXPECT_EQ(Choose(workers, {.memory_mib = 512, .machine = machine("11.0.0", "6.1")}), "w2");
}

TEST(Placement, GoesWhereItsCheckpointIsUnlessThatIsFullOrDrains) {
  std::vector<Candidate> workers = Empty(3);
  workers[0].machine = "another";
  workers[1].sandboxes = 99;
  const Need need{.memory_mib = 512, .machine = "one", .preferred = "w1"};
  EXPECT_EQ(Choose(workers, need), "w1");
  workers[1].sandboxes = 100;
  EXPECT_EQ(Choose(workers, need), "w2");
  EXPECT_EQ(Choose(workers, need, {"w2"}), "w1");
  workers[1].accepts = false;
  EXPECT_EQ(Choose(workers, need, {"w2"}), "none");
}

TEST(Placement, ABurstOfOneTemplateSpreadsBeyondTheWorkerThatHasIt) {
  std::vector<Candidate> workers = Empty(20);
  workers[0].pools = {{"", "base", 512, 2}};
  std::mt19937_64 random(1);
  for (int i = 0; i < 60; ++i) Charge(workers[Place(workers, kBase, {}, random).value()], kBase);
  EXPECT_GE(workers[0].sandboxes, 5U);
  EXPECT_LE(workers[0].sandboxes, 12U);
}

TEST(Placement, ReplicasWithTheSameStaleFiguresDoNotHerd) {
  std::vector<Candidate> workers = Empty(1000);
  for (size_t i = 1; i < workers.size(); ++i) workers[i].sandboxes = 50;
  std::map<size_t, int> sent;
  for (uint64_t replica = 0; replica < 500; ++replica) {
    std::mt19937_64 random(replica);
    ++sent[Place(workers, kBase, {}, random).value()];
  }
  for (const auto& [index, count] : sent) EXPECT_LE(count, 10) << index;
}

Candidate AnyWorker(size_t number) {
  Candidate worker{.id = StrCat('w', number),
                   .accepts = AnyBelow(4) > 0,
                   .runtime = AnyOneOf({"qemu", "firecracker"}),
                   .machine = AnyOneOf({"one", "two"}),
                   .max_sandboxes = AnyBelow(5),
                   .max_memory_mib = 512 * AnyBelow(6),
                   .sandboxes = AnyBelow(5),
                   .memory_mib = 512 * AnyBelow(4),
                   .queued = AnyBelow(5) / 4};
  if (AnyBelow(2) == 0) worker.pools = {{"", "base", 512, AnyBelow(3)}};
  if (AnyBelow(2) == 0) worker.cached = {"base"};
  return worker;
}

RC_GTEST_PROP(Placement, KeepsItsContract, ()) {
  std::vector<Candidate> workers;
  std::vector<std::string> tried;
  for (size_t i = AnyBelow(12); i > 0; --i) {
    workers.push_back(AnyWorker(i));
    if (AnyBelow(4) == 0) tried.push_back(workers.back().id);
  }
  Need need{.name = "base",
            .memory_mib = 512 * (1 + AnyBelow(3)),
            .machine = AnyOneOf({"", "one"}),
            .preferred = AnyOneOf({"", "w1", "w2"})};
  if (AnyBelow(2) == 0) need.runtimes = {"qemu"};
  std::mt19937_64 random(AnyBelow(1000));
  const std::optional<size_t> index = Place(workers, need, tried, random);

  const auto left = [&](const Candidate& each) {
    return each.accepts && std::ranges::count(tried, each.id) == 0;
  };
  const bool any_suits = std::ranges::any_of(
      workers, [&](const Candidate& each) { return each.accepts && Suits(each, need); });
  const auto eligible = [&](const Candidate& each) {
    return left(each) && (Suits(each, need) || !any_suits);
  };
  const auto ready = [&](const Candidate& each) {
    return left(each) && Suits(each, need) && HasCapacity(each, need);
  };
  RC_ASSERT(index.has_value() == std::ranges::any_of(workers, eligible));
  if (!index) return;
  RC_ASSERT(eligible(workers[*index]));
  RC_ASSERT(ready(workers[*index]) == std::ranges::any_of(workers, ready));
}

RC_GTEST_PROP(Placement, FillsEveryPlaceBeforeItOverfillsOne, ()) {
  std::vector<Candidate> workers = Empty(1 + AnyBelow(8));
  uint64_t places = 0;
  for (Candidate& worker : workers) places += worker.max_sandboxes = 1 + AnyBelow(6);
  std::mt19937_64 random(AnyBelow(1000));
  for (; places > 0; --places) Charge(workers[Place(workers, kBase, {}, random).value()], kBase);
  for (const Candidate& worker : workers) RC_ASSERT(worker.sandboxes == worker.max_sandboxes);
}

}  // namespace
}  // namespace space::cluster
