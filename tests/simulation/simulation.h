// Runs the real lifecycle on a fake host, with random users, faults and crashes, and checks that:
// - what was accepted survives a crash, and finishes;
// - no synced file is lost, and whoever has lost anything else is told;
// - no secret reaches the database;
// - once all is deleted, nothing is left on the host or in the store.
// FakeRuntime checks more. One Scenario always gives the same run.
#pragma once

#include <optional>

#include "base/result.h"

namespace space::simulation {

struct Crash {
  uint64_t step = 0;  // A step takes one task from one await to its next.
  bool cuts_power = false;
};

struct Scenario {
  uint64_t seed = 0;
  // If set, the run is short, and this is all that goes wrong in it.
  std::optional<Crash> only_crash;
};

struct Report {
  uint64_t steps = 0;  // Until the users had cleaned up.
  uint64_t crashes = 0;
  std::string digest;  // Of all that was written to the database.
};

Result<Report> Simulate(Scenario scenario);

}  // namespace space::simulation
