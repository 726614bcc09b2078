#include "host/start_limiter.h"

namespace space::host {
namespace {

struct Turn {
  std::shared_ptr<Semaphore> source;
  Semaphore::Permit in_source;
  Semaphore::Permit in_all;
};

Task<> Lapse(std::weak_ptr<Turn> turn) {
  co_await Sleep(StartLimiter::kLongest);
  if (const auto unfinished = turn.lock()) *unfinished = {};
}

}  // namespace

Task<std::shared_ptr<void>> StartLimiter::Take(std::string source) {
  std::erase_if(sources_, [](const auto& each) { return each.second.expired(); });
  const auto turn = std::make_shared<Turn>(sources_[source].lock());
  if (!turn->source)
    sources_[source] = turn->source = std::make_shared<Semaphore>(for_each_source_);
  turn->in_source = co_await turn->source->Acquire(kNever);
  turn->in_all = co_await all_.Acquire(kNever);
  timers_.Spawn(Lapse(turn));
  co_return turn;
}

}  // namespace space::host
