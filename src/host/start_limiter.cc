#include "host/start_limiter.h"

namespace space::host {
namespace {

using Permits = std::pair<Semaphore::Permit, Semaphore::Permit>;

Task<> Expire(std::weak_ptr<Permits> permits) {
  co_await Sleep(StartLimiter::kLongest);
  if (const auto unfinished = permits.lock()) *unfinished = {};
}

}  // namespace

Task<StartLimiter::Slot> StartLimiter::Take(std::string source) {
  const auto permits = std::make_shared<Permits>();
  permits->first = co_await sources_.Acquire(std::move(source), kNever);
  permits->second = co_await all_.Acquire(kNever);
  timers_.Spawn(Expire(permits));
  co_return Slot([permits] {});
}

}  // namespace space::host
