#include "sandbox/state/state_machine.h"

#include "support/property.h"

namespace space::sandbox {
namespace {

using enum SandboxState;

constexpr size_t kEvents = static_cast<size_t>(Event::kReleased) + 1;

TEST(Lifecycle, EveryStateAndEvent) {
  // After: updated, started, paused, resumed, suspended, restored, stopped, failed, delete
  // requested, released.
  const std::map<SandboxState, std::string> table = {
      {kCreating, "creating running - - - - - failed deleting -"},
      {kRunning, "running - paused - suspended running stopped failed deleting -"},
      {kPaused, "paused - - running suspended running stopped failed deleting -"},
      {kSuspended, "suspended - - - suspended running stopped - deleting -"},
      {kStopped, "stopped - - - suspended running stopped failed deleting -"},
      {kFailed, "failed - - - suspended running - - deleting -"},
      {kDeleting, "- - - - - - - - deleting deleted"},
      {kDeleted, "- - - - - - - - - -"}};
  ASSERT_EQ(table.size(), kSandboxStates.names.size());
  for (const auto& [state, row] : table) {
    std::vector<std::string> reached;
    for (size_t event = 0; event < kEvents; ++event) {
      const std::optional<SandboxState> next = Next(state, static_cast<Event>(event));
      reached.emplace_back(next ? kSandboxStates(*next) : "-");
    }
    EXPECT_EQ(Join(reached, " "), row) << kSandboxStates(state);
    EXPECT_EQ(HoldsCapacity(state),
              state != kSuspended && state != kStopped && state != kFailed && state != kDeleted);
  }
}

RC_GTEST_PROP(Lifecycle, NothingComesBackFromADelete, ()) {
  SandboxState state = kCreating;
  const auto wander = [&] {
    for (uint64_t left = AnyBelow(10); left > 0; --left)
      state = Next(state, static_cast<Event>(AnyBelow(kEvents))).value_or(state);
  };
  wander();
  state = Next(state, Event::kDeleteRequested).value_or(state);
  wander();
  RC_ASSERT(kSandboxStates(Next(state, Event::kReleased).value_or(state)) == "deleted");
}

TEST(Lifecycle, EachRunHasItsOwnEnd) {
  Sandbox sandbox{.spec = {.lifetime = {3s, EndAction::kSuspend}}};
  const auto move = [&](SandboxState state, const Operation* operation = nullptr) {
    sandbox.updated_at += 1h;
    NoteRun(std::exchange(sandbox.state, state), operation, &sandbox);
    return (EndOf(sandbox).value_or(sandbox.updated_at) - sandbox.updated_at) / 1s;
  };
  EXPECT_EQ(move(kRunning), 3);
  EXPECT_EQ(move(kRunning), 3 - 3600);
  const Operation shut_down{.kind = OperationKind::kSuspend, .arguments = {.boot_from_disk = true}};
  EXPECT_EQ(move(kSuspended, &shut_down), 0);
  move(kSuspended);
  EXPECT_TRUE(sandbox.disk_only);
  const Operation wake{.kind = OperationKind::kWake, .arguments = {.lifetime = 7s}};
  EXPECT_EQ(move(kRunning, &wake), 7);
  EXPECT_FALSE(sandbox.disk_only);
  move(kPaused);
  EXPECT_EQ(move(kRunning), 300);

  sandbox = {};
  NoteRun(std::exchange(sandbox.state, kRunning), &wake, &sandbox);
  EXPECT_FALSE(EndOf(sandbox));
}

TEST(Lifecycle, AStoppedSandboxKeepsItsEndOnlyIfItWasRunning) {
  const Timestamp end = Now() + 1min;
  for (const SandboxState before : {kRunning, kPaused, kSuspended}) {
    Sandbox sandbox{.spec = {.lifetime = {1h}}, .state = kStopped, .ends_at = end};
    NoteRun(before, nullptr, &sandbox);
    NoteRun(kStopped, nullptr, &sandbox);
    EXPECT_EQ(sandbox.displaced, before == kRunning);
    EXPECT_EQ(EndOf(sandbox) == end, before == kRunning);
    const Operation suspend{.kind = OperationKind::kSuspend};
    NoteRun(kStopped, &suspend, &sandbox);
    EXPECT_FALSE(sandbox.displaced || EndOf(sandbox));
  }
}

TEST(Lifecycle, AMoveDoesNotEndARunButAUsersStopDoes) {
  const Timestamp end = Now() + 1min;
  const Sandbox moved{.spec = {.lifetime = {1h}},
                      .state = kSuspended,
                      .updated_at = Now(),
                      .ends_at = end,
                      .displaced = true};
  Sandbox woken = moved;
  woken.state = kRunning;
  NoteRun(kSuspended, nullptr, &woken);
  EXPECT_TRUE(woken.ends_at == end);
  EXPECT_FALSE(woken.displaced);

  using enum OperationKind;
  for (const OperationKind kind : {kPause, kSuspend, kRollback, kCheckpoint, kUpdate}) {
    Sandbox sandbox = moved;
    const Operation operation{.kind = kind};
    NoteRun(kSuspended, &operation, &sandbox);
    EXPECT_EQ(sandbox.displaced, kind == kCheckpoint || kind == kUpdate);
  }
}

}  // namespace
}  // namespace space::sandbox
