// The recent metrics of sandboxes. A sandbox is sampled only from the first request for them until
// kInterest after the last, so the others cost nothing. Sampling neither wakes it nor is use.
#pragma once

#include <deque>

#include "api/e2b/envd/metrics.h"
#include "sandbox/sandboxes.h"

namespace space::api::e2b {

class Samples {
 public:
  static constexpr Duration kInterval = 5s;
  static constexpr Duration kInterest = 15min;
  static constexpr size_t kMaxKept = 720;

  Samples(const Executor& executor, sandbox::Sandboxes* sandboxes)
      : sandboxes_(sandboxes), tasks_(executor) {}

  // Oldest first. If the sandbox runs, the last is from this second.
  Async<std::vector<envd::Metrics>> Read(OrgId org, SandboxId id);

 private:
  struct Series {
    OrgId org;
    SandboxId id;
    Deadline wanted_until;
    std::deque<envd::Metrics> samples;
    guest_io::Stats reading;  // The last.
    int64_t epoch = -1;       // Of that reading.
    Deadline read_at;
    Semaphore lock{1};
  };

  Async<> Take(std::shared_ptr<Series> series);
  Task<> Follow(std::shared_ptr<Series> series);

  sandbox::Sandboxes* sandboxes_;
  std::map<SandboxId, std::shared_ptr<Series>> series_;
  TaskGroup tasks_;
};

}  // namespace space::api::e2b
