#include "api/e2b/samples.h"

#include "api/errors/e2b.h"

namespace space::api::e2b {

Async<std::vector<envd::Metrics>> Samples::Read(OrgId org, SandboxId id) {
  CO_TRY(sandboxes_->Get(org, id));
  std::shared_ptr<Series> series = series_[id];
  if (!series) {
    series = series_[id] = std::make_shared<Series>();
    series->org = org;
    series->id = id;
    tasks_.Spawn(Follow(series));
  }
  series->wanted_until = After(kInterest);
  if (Result<> taken = co_await Take(series); !taken && !MeansSandboxGone(taken.error()))
    co_return taken.error();
  co_return std::vector(series->samples.begin(), series->samples.end());
}

Async<> Samples::Take(std::shared_ptr<Series> series) {
  const Semaphore::Permit lock = co_await series->lock.Acquire(After(kInterval));
  if (!lock || (!series->samples.empty() && !Passed(series->read_at + 1s))) co_return Ok();
  CO_TRY_ASSIGN(const guest_io::Guest guest,
                co_await sandboxes_->OpenQuietly(series->org, series->id));
  // The CPU's figure needs two readings of the same run.
  if (series->epoch != guest.epoch() || Passed(series->read_at + 2 * kInterval)) {
    CO_TRY_ASSIGN(series->reading, co_await guest_io::ReadStats(guest));
    co_await Sleep(250ms);
  }
  CO_TRY_ASSIGN(const guest_io::Stats reading, co_await guest_io::ReadStats(guest));
  series->samples.push_back(envd::MetricsBetween(series->reading, reading));
  if (series->samples.size() > kMaxKept) series->samples.pop_front();
  series->reading = reading;
  series->epoch = guest.epoch();
  series->read_at = After(0ms);
  co_return Ok();
}

Task<> Samples::Follow(std::shared_ptr<Series> series) {
  for (;;) {
    co_await Sleep(kInterval);
    if (Passed(series->wanted_until) || !sandboxes_->Get(series->org, series->id)) break;
    std::ignore = co_await Take(series);  // A gap says that it did not answer.
  }
  series_.erase(series->id);
}

}  // namespace space::api::e2b
