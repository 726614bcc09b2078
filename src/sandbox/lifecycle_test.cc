#include "sandbox/lifecycle.h"

#include "support/property.h"

namespace space::sandbox {
namespace {

using enum SandboxState;

std::string Describe(const std::optional<Transition>& transition) {
  if (!transition) return "-";
  std::string text(kSandboxStates(transition->state));
  if (const auto& ends = transition->ends) {
    text += StrCat(", ", kOperationKinds(ends->kind), ' ', kOperationStates(ends->state));
  }
  return text;
}

TEST(Lifecycle, EveryStateAndEvent) {
  // After: started, failed, delete requested, released.
  const std::map<SandboxState, std::array<std::string, 4>> table = {
      {kCreating,
       {"running, create_sandbox succeeded", "failed, create_sandbox failed",
        "deleting, create_sandbox canceled", "-"}},
      {kRunning, {"-", "failed", "deleting", "-"}},
      {kFailed, {"-", "-", "deleting", "-"}},
      {kDeleting, {"-", "-", "deleting", "deleted, delete_sandbox succeeded"}},
      {kDeleted, {"-", "-", "-", "-"}}};
  ASSERT_EQ(table.size(), kSandboxStates.names.size());
  for (const auto& [state, row] : table) {
    for (size_t event = 0; event < row.size(); ++event) {
      EXPECT_EQ(Describe(Next(state, static_cast<Event>(event))), row[event])
          << kSandboxStates(state) << ", event " << event;
    }
    EXPECT_EQ(HoldsCapacity(state), state == kCreating || state == kRunning || state == kDeleting);
  }
}

RC_GTEST_PROP(Lifecycle, AnyHistoryEndsEachOperationExactlyOnce, ()) {
  SandboxState state = kCreating;
  std::map<OperationKind, int> ended;
  const auto apply = [&](Event event) {
    const std::optional<Transition> next = Next(state, event);
    if (next) state = next->state;
    if (next && next->ends) ++ended[next->ends->kind];
    RC_ASSERT(ended[OperationKind::kCreate] == (state == kCreating ? 0 : 1));
    RC_ASSERT(ended[OperationKind::kDelete] == (state == kDeleted ? 1 : 0));
  };
  for (uint64_t left = AnyBelow(10); left > 0; --left) apply(static_cast<Event>(AnyBelow(4)));
  apply(Event::kDeleteRequested);
  apply(Event::kReleased);
  RC_ASSERT(kSandboxStates(state) == "deleted");
}

}  // namespace
}  // namespace space::sandbox
