// simulate seeds FIRST COUNT     runs each seed with random faults and crashes
// simulate sweep FIRST COUNT     repeats a short run of each seed, with a crash at each of its
// steps simulate show SEED [STEP [power]]     prints the log of one of those runs
#include <iostream>

#include "base/log.h"
#include "simulation/simulation.h"

namespace space::simulation {
namespace {

struct Tally {
  Report Add(Scenario scenario) {
    const Result<Report> report = Simulate(scenario);
    ++runs;
    if (report) {
      crashes += report->crashes;
      return *report;
    }
    ++failures;
    const std::optional<Crash>& crash = scenario.only_crash;
    std::cout << "simulate show " << scenario.seed
              << (crash ? StrCat(' ', crash->step,
                                 std::string_view(crash->cuts_power ? " power" : ""))
                        : "")
              << ": " << report.error().message << '\n'
              << std::flush;
    return {};
  }

  uint64_t runs = 0;
  uint64_t crashes = 0;
  uint64_t failures = 0;
};

int Main(const std::vector<std::string_view>& words) {
  const auto number = [&](size_t at) {
    return at < words.size() ? ParseInt<uint64_t>(words[at]) : std::nullopt;
  };
  const std::string_view mode = words.empty() ? "" : words[0];
  const uint64_t first = number(1).value_or(0);
  Tally tally;
  if (mode == "show") {
    const std::optional<uint64_t> step = number(2);
    tally.Add({first, step ? std::optional(Crash{*step, words.size() > 3}) : std::nullopt});
  }
  MuteLog(true);
  for (uint64_t seed = first; seed < first + number(2).value_or(0); ++seed) {
    if (mode == "seeds") tally.Add({seed});
    if (mode != "sweep") continue;
    const uint64_t steps = tally.Add({seed, Crash{UINT64_MAX}}).steps;
    for (uint64_t step = 0; step < steps; ++step) {
      for (const bool cuts_power : {false, true}) tally.Add({seed, Crash{step, cuts_power}});
    }
  }
  std::cout << tally.runs << " runs, " << tally.crashes << " crashes, " << tally.failures
            << " failures\n";
  return tally.runs > 0 && tally.failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace space::simulation

int main(int count, char** words) { return space::simulation::Main({words + 1, words + count}); }
