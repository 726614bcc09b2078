#include "api/errors/native.h"

#include "base/reasons.h"
#include "store/quota_table.h"

namespace space::api::native {

ErrorClass Classify(const Error& error) {
  if (error.Is(reason::kQuotaExceeded)) return {429, reason::kQuotaExceeded.code};
  switch (error.kind) {
    case ErrorKind::kInvalid: return {400, "invalid_request"};
    case ErrorKind::kUnauthorized: return {401, "unauthorized"};
    case ErrorKind::kForbidden: return {403, "forbidden"};
    case ErrorKind::kNotFound: return {404, "not_found"};
    case ErrorKind::kWrongMethod: return {405, "invalid_request"};
    case ErrorKind::kTimeout: return {408, "request_timeout", true};
    case ErrorKind::kConflict: return {409, "conflict"};
    case ErrorKind::kKeyReused: return {409, "idempotency_conflict"};
    case ErrorKind::kUnsupported: return {412, "failed_precondition"};
    case ErrorKind::kTooLarge: return {413, "invalid_request"};
    case ErrorKind::kWrongMediaType: return {415, "invalid_request"};
    case ErrorKind::kOutOfRange: return {416, "invalid_request"};
    case ErrorKind::kSchema: return {422, "invalid_request"};
    case ErrorKind::kExhausted: return {429, "rate_limited", true};
    case ErrorKind::kGuest: return {502, "upstream_error", true};
    case ErrorKind::kCapacity: return {503, "capacity_unavailable", true};
    case ErrorKind::kUnavailable: return {503, "service_unavailable", true};
    case ErrorKind::kNoSpace: return {507, "quota_exceeded"};
    case ErrorKind::kInternal: break;
  }
  return {500, "internal"};
}

json::object StreamError(const Error& error) {
  const ErrorClass spelling = Classify(error);
  json::array details;
  for (const ErrorDetail& detail : error.details)
    details.push_back({{"key", detail.key}, {"value", detail.value}});
  return {{"code", spelling.code},
          {"message", error.message},
          {"retryable", spelling.retryable},
          {"details", std::move(details)}};
}

json::object FlatError(const Error& error, std::string_view request_id) {
  json::object body = StreamError(error);
  body["request_id"] = request_id;
  return body;
}

}  // namespace space::api::native
