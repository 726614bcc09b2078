#include "sandbox/pool.h"

#include "base/log.h"
#include "sandbox/preparation.h"

namespace space::sandbox {
namespace {

// The member just taken gets its first command done before its replacement competes for the CPU.
constexpr Duration kRefillDelay = 100ms;
constexpr Duration kRetryDelay = 30s;

Async<> WarmAndPause(vmm::Vm* vm) {
  CO_TRY(co_await WarmUp(&vm->guest()));
  CO_TRY(co_await vm->Pause());
  co_return co_await vm->jail().MoveToForeground();
}

}  // namespace

void Pool::Start() { refiller_.Spawn(Refill()); }

Task<> Pool::Stop() {
  stopping_ = true;
  changed_.NotifyAll();
  co_await refiller_.Join();
  for (const auto& [vm, base] : std::exchange(ready_, {})) {
    co_await gateways_->Remove(vm->jail().vm());
    co_await vm->Destroy();
  }
}

Pool::Member Pool::Take(const TemplateSpecPtr& spec, Shape shape) {
  if (spec != spec_ || shape != spec_->default_shape || ready_.empty()) return {};
  Member member = std::move(ready_.front());
  ready_.pop_front();
  changed_.NotifyAll();
  return member;
}

Task<> Pool::Refill() {
  while (!stopping_) {
    // Even with no pool, this has the template booted before the first create needs it.
    const auto snapshot =
        co_await snapshots_->Get(spec_, spec_->default_shape, [this] { return !stopping_; });
    Result<> outcome = snapshot ? Ok() : snapshot.error();
    while (outcome && !stopping_ && ready_.size() < size_) outcome = co_await AddMember(*snapshot);
    LogIfFailed(outcome, "filling the pool");
    if (stopping_) break;
    co_await changed_.Wait(outcome ? kNever : After(kRetryDelay));
    if (!stopping_) co_await Sleep(kRefillDelay);
  }
}

Async<> Pool::AddMember(TemplatePtr from) {
  CO_TRY_ASSIGN(std::shared_ptr<vmm::Vm> vm, co_await snapshots_->Restore(from, true));
  if (auto warmed = co_await WarmAndPause(vm.get()); !warmed)
    co_return co_await vm->Abandon(warmed.error());
  co_await gateways_->Prepare(vm->jail().vm());
  ready_.push_back({std::move(vm), from->id});
  co_return Ok();
}

}  // namespace space::sandbox
