#include "cluster/calls.h"

namespace space::cluster {
namespace {

json::object Describe(const Error& error) {
  json::object details;
  for (const ErrorDetail& detail : error.details) details[detail.key] = detail.value;
  return {{"kind", static_cast<int64_t>(error.kind)},
          {"message", error.message},
          {"details", std::move(details)}};
}

}  // namespace

Async<json::object> Calls::Run(http::Exchange* exchange) {
  const http::Head& request = exchange->request();
  CO_TRY_ASSIGN(const std::string body, co_await exchange->ReadBody(kMaxCallBytes));
  const auto found = request.method == "POST" && request.target.starts_with(kCallPath)
                         ? handlers_.find(request.target.substr(kCallPath.size()))
                         : handlers_.end();
  if (found == handlers_.end())
    co_return MakeError(ErrorKind::kUnsupported, "this worker has no ", Quote(request.target));
  CO_TRY_ASSIGN(json::object arguments, ParseJsonObject(body));
  co_return co_await found->second(std::move(arguments));
}

Task<> Calls::Serve(http::Exchange* exchange) {
  Result<json::object> reply = co_await Run(exchange);
  const int status = reply ? 200 : 500;
  const std::string text = ToJson(reply ? std::move(*reply) : Describe(reply.error()));
  std::ignore = co_await exchange->Respond(status, "application/json", text);
}

Result<json::object> Calls::ReadReply(int status, std::string_view body) {
  TRY_ASSIGN(json::object reply, ParseJsonObject(body));
  if (status == 200) return reply;
  // A newer release may know more kinds.
  const int64_t kind = IntAt(reply, "kind");
  const bool known = kind >= 0 && kind <= static_cast<int64_t>(kLastErrorKind);
  Error error{known ? static_cast<ErrorKind>(kind) : ErrorKind::kInternal,
              StringAt(reply, "message")};
  const json::object& details = ObjectAt(reply, "details");
  for (const auto& detail : details)
    error.details.push_back({std::string(detail.key()), StringAt(details, detail.key())});
  return error;
}

}  // namespace space::cluster
