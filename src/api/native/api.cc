#include "api/native/api.h"

#include <set>

#include "api/errors/native.h"
#include "api/monitoring/observer.h"
#include "base/log.h"

namespace space::api::native {
namespace {

Task<> SendError(http::Exchange* exchange, Error error, json::object body) {
  const ErrorClass spelling = Classify(error);
  if (spelling.retryable) exchange->AddHeader("Retry-After", RetryAfter(error).value_or("1"));
  if (error.kind == ErrorKind::kUnauthorized) exchange->AddHeader("WWW-Authenticate", "Bearer");
  std::ignore = co_await SendJson(exchange, spelling.status, std::move(body));
}

Result<> CheckNoToken(const http::Fields& query) {
  for (const auto& [name, value] : query) {
    if (name == "token" || name == "access_token" || name == "data_plane_token") {
      return MakeError(ErrorKind::kInvalid,
                       "a token must not be in the URL; send it as a bearer token");
    }
  }
  return Ok();
}

// Only `label` takes several values. A handler would see just the first of any other parameter.
Result<> CheckNoRepeats(const http::Fields& query) {
  std::set<std::string_view> seen;
  for (const auto& [name, value] : query) {
    if (name != "label" && !seen.insert(name).second)
      return FieldError(ErrorKind::kInvalid, name, "must not be given more than once");
  }
  return Ok();
}

Async<json::object> ReadJson(Call* call) {
  CO_TRY_ASSIGN(const std::string text, co_await call->ReadBody());
  if (text.empty()) co_return json::object();
  CO_TRY(CheckJsonType(*call->exchange));
  co_return ParseJsonObject(text);
}

Error NoRoute(const api::Call& call) {
  std::vector<std::string> allowed;
  for (const Route& route : AllRoutes()) {
    if (MatchPath(route.pattern, call.segments)) allowed.emplace_back(route.method);
  }
  const std::string path = Quote("/" + Join(call.segments, "/"));
  if (allowed.empty())
    return MakeError(ErrorKind::kNotFound, "no route ", path, "; see /openapi.json");
  call.exchange->AddHeader("Allow", Join(allowed, ", "));
  return MakeError(ErrorKind::kWrongMethod, path, " takes only ", Join(allowed, " or "));
}

}  // namespace

const std::vector<Route>& AllRoutes() {
  static const std::vector<Route> kAll = Concatenate<Route>(
      {HostRoutes(), ClusterRoutes(), TemplateRoutes(), BuildRoutes(), SandboxRoutes(),
       LifecycleRoutes(), KeyRoutes(), SessionRoutes(), ProcessRoutes(), StreamRoutes(),
       FileRoutes(), TransferRoutes(), ArchiveRoutes(), PortRoutes(), NetworkRoutes(),
       ConsentRoutes(), SecretRoutes(), VolumeRoutes(), TeamRoutes()});
  return kAll;
}

Async<> Api::Screen(api::Call* call) {
  SendRequestId(call->exchange);
  if (call->malformed) co_return *call->malformed;
  if (call->route == nullptr) co_return NoRoute(*call);
  call->exchange->trace().subject = Join(call->parameters, " ");
  co_return Ok();
}

Async<> Api::Serve(api::Call* admitted) {
  Call call{*admitted};
  const auto* route = static_cast<const Route*>(call.route);
  http::Exchange* exchange = call.exchange;
  CO_TRY(CheckNoToken(call.query));
  CO_TRY(CheckQuery(call.query, route->query));
  CO_TRY(CheckNoRepeats(call.query));
  CO_TRY_ASSIGN(call.body, co_await ReadJson(&call));
  Result<Reply> outcome = co_await RunIdempotently(route->handler, &call);
  co_await call.AddNotice();
  CO_TRY_ASSIGN(Reply reply, std::move(outcome));
  if (exchange->trace().subject.empty())
    exchange->trace().subject = FirstText(reply.body, {"sandbox_id", "id", "name"});
  call.body = {};
  call.memory.reset();
  if (reply.stream) co_return co_await reply.stream();
  co_return co_await SendJson(exchange, reply.status, std::move(reply.body));
}

Task<> Api::Fail(api::Call* call, Error error) {
  const http::Trace& trace = call->exchange->trace();
  if (error.kind == ErrorKind::kInternal || error.kind == ErrorKind::kGuest) {
    WriteLog(LogLevel::kWarning, error.message,
             {{"request_id", trace.id}, {"subject", trace.subject}});
  }
  const bool stream = call->route != nullptr && call->route->needs == kToken;
  return SendError(
      call->exchange, error,
      stream ? json::object{{"error", StreamError(error)}} : FlatError(error, trace.id));
}

Task<> Api::Refuse(http::Exchange* exchange, Error error) {
  SendRequestId(exchange);
  return SendError(exchange, error, FlatError(error, RequestIdOf(exchange)));
}

}  // namespace space::api::native
