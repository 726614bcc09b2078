// Rules of the lifecycle that need no real guest, on the fake host and in virtual time.
#include "base/log.h"
#include "simulation/simulation.h"
#include "simulation/world.h"
#include "support/results.h"

namespace space::simulation {
namespace {

using enum OperationKind;
using enum SandboxState;
using Cause = runtime::Ending::Cause;

class LifecycleTest : public testing::Test {
 protected:
  LifecycleTest() {
    MuteLog(true);
    Start();
  }
  ~LifecycleTest() override { MuteLog(false); }

  template <typename T>
  static Task<> Keep(Task<T> task, std::optional<T>* result) {
    result->emplace(co_await std::move(task));
  }
  template <typename T>
  T Await(Task<T> task) {
    std::optional<T> result;
    world_.Spawn(Keep(std::move(task), &result));
    while (!result) world_.Step();
    return std::move(*result);
  }
  void Pass(Duration span) { Await(Condition().Wait(After(span))); }
  void Start() {
    world_.Kill();
    world_.Start();
    Must(Await(world_.Recover()));
  }

  sandbox::Sandboxes& sandboxes() { return world_.sandboxes(); }
  Operation Ended(const Operation& operation) {
    return Must(Await(sandboxes().GetOperation(org_, operation.id, After(1h))));
  }
  Result<Operation> Submit(const SandboxId& id, OperationKind kind,
                           RequestId request = RequestId::New()) {
    if (kind == kDelete) return Await(sandboxes().Delete(org_, std::move(request), id));
    return Await(sandboxes().Submit(org_, std::move(request), id, kind, {}));
  }
  Operation Do(const SandboxId& id, OperationKind kind) { return Ended(Must(Submit(id, kind))); }
  SandboxId Create(SandboxSpec spec = {}) {
    spec.template_reference = "base";
    return Ended(Must(Await(sandboxes().Create(org_, RequestId::New(), {spec})))).sandbox;
  }
  SandboxId CreateWithVolume() {
    Must(Await(sandboxes().volumes().Create(org_, RequestId::New(), "data", 256)));
    return Create({.volumes = {{"data", "/data"}}});
  }
  Sandbox Get(const SandboxId& id) { return Must(sandboxes().Get(org_, id)); }
  // It wakes the sandbox.
  Memory& MemoryOf(const SandboxId& id) {
    return world_.machine.vms.at(Must(Await(sandboxes().Open(org_, id))).vm()).memory;
  }
  Files FilesOfVolume() {
    return MemoryOf(Create({.volumes = {{"data", "/data"}}})).mounts.at(0).known;
  }

  void TearDown() override { EXPECT_EQ(world_.machine.violation, ""); }

  World world_{1, false};
  const OrgId org_ = world_.org;
};

TEST_F(LifecycleTest, RepeatedTransitionsChangeNothing) {
  const SandboxId id = Create();
  MemoryOf(id).process = 7;
  for (const auto& [kind, state] : {std::pair(kWake, kRunning),
                                    {kPause, kPaused},
                                    {kPause, kPaused},
                                    {kWake, kRunning},
                                    {kSuspend, kSuspended},
                                    {kSuspend, kSuspended},
                                    {kPause, kSuspended},
                                    {kWake, kRunning}}) {
    EXPECT_EQ(Do(id, kind).reached, state);
    EXPECT_EQ(Get(id).state, state);
  }
  EXPECT_EQ(Get(id).epoch, 0);

  const RequestId once = RequestId::New();
  const Operation first = Ended(Must(Submit(id, kSuspend, once)));
  EXPECT_EQ(MemoryOf(id).process, 7);
  EXPECT_EQ(Ended(Must(Submit(id, kSuspend, once))).completed_at, first.completed_at);
  EXPECT_EQ(Get(id).state, kRunning);
}

TEST_F(LifecycleTest, OperationsRunInTheOrderThatTheyWereAcceptedAcrossACrash) {
  const SandboxId id = Create();
  std::vector<Operation> accepted;
  for (const OperationKind kind : {kSuspend, kWake, kPause})
    accepted.push_back(Must(Submit(id, kind)));
  Start();
  EXPECT_EQ(Ended(accepted[0]).reached, kSuspended);
  EXPECT_EQ(Ended(accepted[1]).reached, kRunning);
  EXPECT_EQ(Ended(accepted[2]).reached, kPaused);
}

TEST_F(LifecycleTest, ADeleteOvertakesWhatWaits) {
  const SandboxId id = Create();
  std::vector<Operation> accepted;
  for (int i = 0; i < 30; ++i) accepted.push_back(Must(Submit(id, i % 2 == 0 ? kSuspend : kWake)));
  Do(id, kDelete);
  for (const Operation& each : accepted) EXPECT_NE(Ended(each).state, OperationState::kFailed);
  EXPECT_EQ(Ended(accepted.back()).state, OperationState::kCanceled);
  Pass(30min);
  EXPECT_TRUE(world_.machine.vms.empty());
  EXPECT_TRUE(world_.machine.snapshots.empty());
}

TEST_F(LifecycleTest, OnlyCpuTimeDelaysTheNextCollectionAndOnlyWhileTheDiskHasSpace) {
  const auto make_garbage = [this] {
    const SandboxId id = Create();
    Do(id, kSuspend);
    Do(id, kDelete);
    Pass(15s);
  };
  Machine& machine = world_.machine;
  machine.collection_wait = 10s;
  make_garbage();
  make_garbage();
  EXPECT_TRUE(machine.snapshots.empty());

  machine.collection_cpu = 10s;
  make_garbage();
  make_garbage();
  EXPECT_FALSE(machine.snapshots.empty());
  machine.free_disk_bytes = kGiB;
  Pass(2s);
  EXPECT_TRUE(machine.snapshots.empty());
}

TEST_F(LifecycleTest, AnIdleSandboxSuspendsAfterSixHoursAndNotWhileItIsUsed) {
  const SandboxId id = Create();
  {
    const guest_io::Guest open = Must(Await(sandboxes().Open(org_, id)));
    Pass(24h);
  }
  Pass(6h - 1min);
  EXPECT_EQ(Get(id).state, kRunning);
  Pass(2min);
  EXPECT_EQ(Get(id).state, kSuspended);
  EXPECT_EQ(Get(id).state_reason, "nobody used it for its idle timeout of 6h");
}

TEST_F(LifecycleTest, ARestartPastTheQuotaCostsASleepingSandboxNothing) {
  Must(Await(sandboxes().quotas().Set(org_, {{Quota::kRunning, 1}})));
  const SandboxId id = Create();
  MemoryOf(id).process = 7;
  Do(id, kSuspend);
  const SandboxId other = Create();
  EXPECT_EQ(Do(id, kRestart).error_code, "quota_exceeded");
  Do(other, kDelete);
  EXPECT_EQ(MemoryOf(id).process, 7);
}

TEST_F(LifecycleTest, ALifetimeCanBeExtendedAfterAPowerCutAndEndsWithAPowerOff) {
  const SandboxId id = Create({.lifetime = {10min}});
  Pass(1s);
  world_.CutPower();
  Start();
  Must(Await(sandboxes().SetLifetime(org_, id, 50min, false)));
  Pass(40min);
  MemoryOf(id);
  world_.runtime().Crash(Get(id).vm, Cause::kPoweredOff);
  Pass(1h);
  EXPECT_EQ(Get(id).state, kStopped);
  EXPECT_EQ(sandboxes().ExpiryOf(id), std::nullopt);
}

TEST_F(LifecycleTest, AWakeThatFailsCostsASandboxWithAVolumeNothing) {
  const SandboxId id = CreateWithVolume();
  MemoryOf(id).process = 7;
  Do(id, kSuspend);
  bool& damaged = world_.machine.snapshots.at(Get(id).manifest).damaged;
  damaged = true;
  EXPECT_EQ(Do(id, kWake).error_code, "snapshot_damaged");
  damaged = false;
  EXPECT_EQ(MemoryOf(id).process, 7);
  EXPECT_EQ(Get(id).notice, "");
}

TEST_F(LifecycleTest, DamageIsDiscardedOnlyOnRequestAndNoCrashHidesThat) {
  for (Duration delay = 0ms; delay < 100ms; delay += 2ms) {
    const SandboxId id = Create();
    world_.machine.vms.at(Get(id).vm).damaged_bytes = 8192;
    for (const OperationKind kind : {kRestart, kWake, kSuspend})
      ASSERT_EQ(Do(id, kind).error_code, "snapshot_damaged");
    ASSERT_FALSE(Get(id).recovery.files_lost);
    const Operation restart = Must(
        Await(sandboxes().Submit(org_, RequestId::New(), id, kRestart, {.discard_damaged = true})));
    Pass(delay);
    Start();
    ASSERT_EQ(Ended(restart).state, OperationState::kSucceeded);
    ASSERT_TRUE(Get(id).recovery.files_lost);
    ASSERT_THAT(Get(id).notice, testing::HasSubstr("8192 bytes were lost"));
    Do(id, kDelete);
  }
}

TEST_F(LifecycleTest, ALostDiskThatNeedsADamagedChunkIsKeptAndTriedEveryHour) {
  const SandboxId id = Create();
  const VmId lost = VmId::New();
  world_.machine.vms[lost] = {.damaged_bytes = 8192, .ending = runtime::Ending()};
  Must(Await(world_.database.Transact({store::LostDiskTable::Insert(lost, id, Now())})));
  Start();
  Pass(10min);
  world_.machine.vms.at(lost).damaged_bytes = 0;
  Pass(40min);
  EXPECT_TRUE(world_.machine.vms.contains(lost));
  Pass(20min);
  EXPECT_FALSE(world_.machine.vms.contains(lost));
  EXPECT_EQ(Must(Await(store::LostDiskTable(&world_.database).Find(lost))), std::nullopt);
}

TEST_F(LifecycleTest, ADeleteOnAFullDiskEndsSoonAndStillFlushesVolumesAfterACrash) {
  const SandboxId id = CreateWithVolume();
  MemoryOf(id).mounts.at(0).dirty = {7};
  world_.runtime().FillDisk(1h);
  const Deadline soon = After(1min);
  EXPECT_EQ(Do(id, kDelete).state, OperationState::kSucceeded);
  EXPECT_FALSE(Passed(soon));
  Start();
  EXPECT_EQ(sandboxes().PhaseOf(Get(id)), "deleting");
  EXPECT_EQ(sandboxes().StateReasonOf(Get(id)), "the host's disk is full");
  Pass(61min);
  EXPECT_THAT(sandboxes().Get(org_, id), Fails(ErrorKind::kNotFound));
  EXPECT_EQ(FilesOfVolume(), Files{7});
}

TEST_F(LifecycleTest, ADeleteThatOvertakesAJobOnAFullDiskStillFlushesVolumes) {
  Do(CreateWithVolume(), kDelete);
  for (int file = 0; file < 60; ++file) {
    const SandboxId id = Create({.volumes = {{"data", "/data"}}});
    ASSERT_EQ(MemoryOf(id).mounts.at(0).known.size(), static_cast<size_t>(file));
    MemoryOf(id).mounts.at(0).dirty = {file};
    Must(Submit(id, std::array{kPause, kSuspend, kCheckpoint}[file % 3]));
    Pass(Duration(file));
    world_.runtime().FillDisk(1min);
    Pass(5s);
    Do(id, kDelete);
    Pass(2min);
  }
}

TEST_F(LifecycleTest, AVolumeCanBeDeletedAfterItsSandboxOnAFullDisk) {
  const SandboxId id = CreateWithVolume();
  world_.runtime().FillDisk(1h);
  Do(id, kDelete);
  EXPECT_THAT(Await(sandboxes().volumes().Delete(org_, "data")), IsOk());
  EXPECT_FALSE(Passed(world_.machine.full_until));
  EXPECT_TRUE(world_.machine.vms.empty());
}

TEST_F(LifecycleTest, ADeleteDuringARollbackMountsNoVolumeTwice) {
  Do(CreateWithVolume(), kDelete);
  for (Duration delay = 0ms; delay < 200ms; delay += 5ms) {
    const SandboxId id = Create({.volumes = {{"data", "/data"}}});
    const OperationArguments back = {CheckpointIdOf(Do(id, kCheckpoint)).str()};
    Must(Await(sandboxes().Submit(org_, RequestId::New(), id, kRollback, back)));
    Pass(delay);
    Do(id, kDelete);
    ASSERT_EQ(world_.machine.violation, "");
  }
}

// In format 1, one machine gave its records no owner.
TEST_F(LifecycleTest, AWorkingCopyWhoseRowHasNoOwnerIsKept) {
  const SandboxId id = CreateWithVolume();
  MemoryOf(id).mounts.at(0).dirty = {7};
  for (const char* table : {"sandboxes", "volumes"})
    Must(Await(world_.database.Run(StrCat("UPDATE ", std::string_view(table), " SET owner = ''"))));
  Start();
  Do(id, kDelete);
  Pass(1h);
  EXPECT_EQ(FilesOfVolume(), Files{7});
}

// Many more seeds run in tests/e2e/test_simulation.py. These are for the sanitizers.
TEST(Simulation, KeepsTheInvariantsAndDependsOnlyOnItsSeed) {
  MuteLog(true);
  std::set<std::string> digests;
  for (uint64_t seed = 0; seed < 8; ++seed) digests.insert(Must(Simulate({seed})).digest);
  EXPECT_EQ(digests.size(), 8U);
  for (const uint64_t seed : {3, 0}) EXPECT_TRUE(digests.contains(Must(Simulate({seed})).digest));
  MuteLog(false);
}

}  // namespace
}  // namespace space::simulation
