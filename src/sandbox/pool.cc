#include "sandbox/pool.h"

#include "base/log.h"

namespace space::sandbox {
namespace {

// The member just taken gets its first command done before its replacement competes for the CPU.
constexpr Duration kRefillDelay = 100ms;
constexpr Duration kRetryDelay = 30s;

Async<> SetAside(vmm::Vm* vm) {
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

Pool::Member Pool::Take() {
  if (ready_.empty()) return {};
  Member member = std::move(ready_.front());
  ready_.pop_front();
  changed_.NotifyAll();
  return member;
}

Task<> Pool::Refill() {
  const Wanted wanted = [this] { return !stopping_; };
  while (!stopping_) {
    Result<> outcome;
    if (supplier_.prepare) outcome = co_await supplier_.prepare(wanted);
    while (outcome && !stopping_ && ready_.size() < size_) outcome = co_await AddMember(wanted);
    if (stopping_) break;
    LogIfFailed(outcome, "filling a pool");
    co_await changed_.Wait(outcome ? kNever : After(kRetryDelay));
    if (!stopping_) co_await Sleep(kRefillDelay);
  }
}

Async<> Pool::AddMember(Wanted wanted) {
  CO_TRY_ASSIGN(Member member, co_await supplier_.clone(std::move(wanted)));
  if (auto paused = co_await SetAside(member.vm.get()); !paused)
    co_return co_await member.vm->Abandon(paused.error());
  co_await gateways_->Prepare(member.vm->jail().vm());
  ready_.push_back(std::move(member));
  co_return Ok();
}

}  // namespace space::sandbox
