#include "api/dialect/call.h"

#include <algorithm>

namespace space::api {

std::optional<std::string> Call::Query(std::string_view name) const {
  const auto found = std::ranges::find(query, name, &http::Fields::value_type::first);
  return found == query.end() ? std::nullopt : std::optional(found->second);
}

Async<> Call::Admit(Role needed) {
  CO_TRY_ASSIGN(std::vector<std::string> keys, std::exchange(offered_keys, {}));
  CO_TRY_ASSIGN(principal, co_await services->access->Admit(exchange, std::move(keys), needed));
  org = principal.org.id;
  co_return Ok();
}

Async<std::string> Call::ReadBody(BodyLimit limit) {
  if (limit.bytes == 0) co_return "";
  // Not `org`: a key that was refused for its role or its rate has an organisation too.
  co_return co_await services->bodies->Read(exchange, exchange->trace().org, limit.bytes, &memory);
}

}  // namespace space::api
