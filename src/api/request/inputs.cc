#include "api/request/inputs.h"

#include <algorithm>

#include "http/multipart.h"

namespace space::api {

using http::kJsonType;

std::string BearerToken(const http::Exchange& exchange) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view header = exchange.Header("Authorization").value_or("");
  if (!EqualsIgnoringCase(header.substr(0, kScheme.size()), kScheme)) return "";
  return std::string(Trim(header.substr(kScheme.size())));
}

Result<> CheckJsonType(const http::Exchange& exchange) {
  if (http::MediaType(exchange.Header("Content-Type").value_or("")) == kJsonType) return Ok();
  return MakeError(ErrorKind::kWrongMediaType,
                   "the body must be sent as Content-Type: ", kJsonType);
}

Async<> SendJson(http::Exchange* exchange, int status, json::value body) {
  const std::string text = body.is_null() ? "" : ToJson(std::move(body));
  co_return co_await exchange->Respond(status, kJsonType, text);
}

Result<> CheckQuery(const http::Fields& query, std::span<const std::string_view> known) {
  for (const auto& [name, value] : query) {
    if (std::ranges::count(known, name) == 0)
      return MakeError(ErrorKind::kInvalid, Quote(name), " is not a known query parameter");
    if (value.find('\0') != std::string::npos) {
      return FieldError(ErrorKind::kInvalid, name, "must not contain a NUL character");
    }
  }
  return Ok();
}

}  // namespace space::api
