#include "api/request/body_budget.h"

#include "http/exchange.h"

namespace space::api {

Async<Semaphore::Permit> BodyBudget::Admit(OrgId org, uint64_t size) {
  if (size <= kSmall) co_return Semaphore::Permit();
  const Deadline deadline = After(timeout_);
  Slots& share = shares_.try_emplace(std::move(org), 4).first->second;
  // Its own share first, so that its waiting requests do not fill the common queue.
  const auto held = std::make_shared<std::pair<Semaphore::Permit, Semaphore::Permit>>();
  held->first = co_await share.For(size).Acquire(deadline);
  if (held->first) held->second = co_await all_.For(size).Acquire(deadline);
  if (!held->second) co_return MakeError(ErrorKind::kCapacity, "too many large requests at once");
  co_return Semaphore::Permit([held] {});
}

Async<std::string> BodyBudget::Read(http::Exchange* exchange, OrgId org, size_t limit,
                                    Semaphore::Permit* memory) {
  const uint64_t size = exchange->Header("Transfer-Encoding")
                            ? limit
                            : exchange->request().content_length.value_or(0);
  if (size > limit) co_return http::BodyTooLarge(limit);
  CO_TRY_ASSIGN(*memory, co_await Admit(std::move(org), size));
  CO_TRY_ASSIGN(std::string body, co_await exchange->ReadBody(limit));
  // A chunked body was admitted at its largest, and its call may last for minutes.
  if (body.size() <= kSmall) memory->reset();
  co_return body;
}

}  // namespace space::api
