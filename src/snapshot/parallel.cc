#include "snapshot/parallel.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/host_size.h"

namespace space::snapshot {

size_t ThreadsForOneSnapshot() { return std::min<size_t>(HostCores(), 16); }

Result<> InParallel(size_t count, size_t threads, const std::function<Result<>(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<Result<>> outcomes(std::max<size_t>(std::min(count, threads), 1));
  const auto run = [&](Result<>* outcome) {
    for (size_t i = 0; *outcome && (i = next++) < count;) *outcome = work(i);
    next = count;
  };
  {
    std::vector<std::jthread> others;
    for (size_t i = 1; i < outcomes.size(); ++i) others.emplace_back(run, &outcomes[i]);
    run(outcomes.data());
  }
  for (const Result<>& outcome : outcomes) TRY(outcome);
  return Ok();
}

}  // namespace space::snapshot
