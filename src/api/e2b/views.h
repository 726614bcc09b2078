// A sandbox as E2B's clients see it.
#pragma once

#include "api/e2b/route.h"

namespace space::api::e2b {

// A sandbox that has begun to pause is paused. One that is being deleted, or has failed, is gone.
// One that is suspended only for a move between workers is running.
enum class State : uint8_t { kRunning, kPaused, kGone };
State StateOf(const sandbox::Sandboxes& sandboxes, const Sandbox& sandbox);

// What a client needs to use it, tokens included.
Task<json::object> DescribeAccess(const Call* call, Sandbox sandbox);
// For a listing. It needs neither the sandbox's environment nor its policy.
json::object DescribeBriefly(const Call& call, const Sandbox& sandbox);
Task<json::object> DescribeFully(const Call* call, Sandbox sandbox);

}  // namespace space::api::e2b
