// What every dialect does with HTTP in the same way.
#pragma once

#include <span>

#include "base/json.h"
#include "http/exchange.h"

namespace space::api {

// The request's target without its query. It is not decoded.
inline std::string_view PathOf(const http::Head& request) {
  return std::string_view(request.target).substr(0, request.target.find('?'));
}

// The token after "Bearer", or empty.
std::string BearerToken(const http::Exchange& exchange);

// Fails with kWrongMediaType unless the Content-Type is JSON's.
Result<> CheckJsonType(const http::Exchange& exchange);

// Responds with `body`, or with nothing if that is null.
Async<> SendJson(http::Exchange* exchange, int status, json::value body);

// Refuses a parameter that is not `known`: a misspelt filter must not quietly select everything.
Result<> CheckQuery(const http::Fields& query, std::span<const std::string_view> known);

}  // namespace space::api
