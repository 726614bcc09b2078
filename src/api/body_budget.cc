#include "api/body_budget.h"

namespace space::api {

Async<Semaphore::Permit> BodyBudget::Admit(OrgId org, uint64_t size) {
  if (size <= kSmall) co_return Semaphore::Permit();
  const Deadline deadline = After(patience_);
  Places& share = shares_.try_emplace(std::move(org), 4).first->second;
  // Its own share first, so that an organisation's queue does not stand in the common one.
  const auto held = std::make_shared<std::pair<Semaphore::Permit, Semaphore::Permit>>();
  held->first = co_await share.For(size).Acquire(deadline);
  if (held->first) held->second = co_await all_.For(size).Acquire(deadline);
  if (!held->second) co_return MakeError(ErrorKind::kCapacity, "too many large requests at once");
  co_return Semaphore::Permit(held);
}

}  // namespace space::api
