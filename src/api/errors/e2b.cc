#include "api/errors/e2b.h"

#include "api/request/inputs.h"
#include "sandbox/state/state_machine.h"

namespace space::api::e2b {

int StatusOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalid:
    case ErrorKind::kSchema:
    case ErrorKind::kUnsupported:
    case ErrorKind::kWrongMediaType: return 400;
    case ErrorKind::kUnauthorized: return 401;
    case ErrorKind::kForbidden: return 403;
    case ErrorKind::kNotFound: return 404;
    case ErrorKind::kWrongMethod: return 405;
    case ErrorKind::kTimeout: return 408;
    case ErrorKind::kConflict: return 409;
    case ErrorKind::kTooLarge: return 413;
    case ErrorKind::kOutOfRange: return 416;
    case ErrorKind::kKeyReused: return 422;
    case ErrorKind::kExhausted: return 429;
    case ErrorKind::kCapacity:
    case ErrorKind::kUnavailable: return 503;
    case ErrorKind::kNoSpace: return 507;
    // Clients take a 502 to mean that the sandbox has gone.
    case ErrorKind::kGuest:
    case ErrorKind::kInternal: break;
  }
  return 500;
}

json::object ErrorBody(int status, std::string_view message) {
  return {{"code", status}, {"message", message}};
}

Task<> SendError(http::Exchange* exchange, int status, std::string message) {
  std::ignore = co_await SendJson(exchange, status, ErrorBody(status, message));
}

Task<> SendError(http::Exchange* exchange, Error error) {
  return SendError(exchange, StatusOf(error.kind), std::move(error.message));
}

Error Unsupported(std::string_view what) {
  return MakeError(ErrorKind::kUnsupported, what, " is not supported by this server");
}

void RejectIfUsed(ObjectReader& fields, std::string_view key) {
  const json::value* value = fields.Raw(key);
  if (value == nullptr || *value == json::value(false) ||
      (value->is_array() && value->get_array().empty()) ||
      (value->is_object() && value->get_object().empty()))
    return;
  fields.Reject(key, Unsupported("this option").message, ErrorKind::kUnsupported);
}

bool MeansSandboxGone(const Error& error) { return error.Is(reason::kSandboxNotRunning); }

}  // namespace space::api::e2b
