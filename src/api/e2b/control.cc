#include "api/e2b/control.h"

#include <algorithm>

#include "api/monitoring/observer.h"
#include "base/log.h"

namespace space::api::e2b {
namespace {

Async<> ReadJson(Call* call) {
  CO_TRY_ASSIGN(const std::string text, co_await call->ReadBody());
  if (Trim(text).empty() || Trim(text) == "null") co_return Ok();
  CO_TRY_ASSIGN(call->body, ParseJsonObject(text));
  co_return Ok();
}

Result<> CheckInputs(const Route& route, const Call& call) {
  const auto has_nul = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  TRY(CheckQuery(call.query, route.query));
  if (std::ranges::none_of(call.parameters, has_nul)) return Ok();
  return MakeError(ErrorKind::kInvalid, "the path must not contain a NUL");
}

// A sandbox has one name in the audit log, whichever dialect is used.
std::string SubjectOf(std::vector<std::string> names) {
  for (std::string& name : names) {
    if (const std::optional<SandboxId> id = ParseId(name)) name = id->str();
  }
  return Join(names, " ");
}

}  // namespace

const std::vector<Route>& AllRoutes() {
  static const std::vector<Route> kAll =
      Concatenate<Route>({SandboxRoutes(), LifecycleRoutes(), MonitorRoutes(), BuildRoutes(),
                          TemplateRoutes(), SecretRoutes(), VolumeRoutes()});
  return kAll;
}

Async<> Control::Screen(api::Call* call) {
  http::Exchange* exchange = call->exchange;
  SendRequestId(exchange);
  if (call->malformed) co_return *call->malformed;
  if (call->route == nullptr) {
    if (co_await call->Admit(Role::kMember)) std::ignore = co_await call->ReadBody(kJson);
    co_return Unsupported(
        Quote(StrCat(exchange->request().method, " /", Join(call->segments, "/"))));
  }
  exchange->trace().subject = SubjectOf(call->parameters);
  // It is recorded only once the handler has found whose token it is.
  exchange->trace().audited = call->route->needs == kToken;
  co_return Ok();
}

Async<> Control::Serve(api::Call* admitted) {
  Call call{*admitted, &site_, &samples_};
  const auto* route = static_cast<const Route*>(call.route);
  CO_TRY(co_await ReadJson(&call));
  CO_TRY(CheckInputs(*route, call));
  CO_TRY_ASSIGN(Reply reply, co_await RunIdempotently(route->handler, &call));
  if (call.exchange->responded()) co_return Ok();
  if (std::string& subject = call.exchange->trace().subject;
      subject.empty() && reply.body.is_object())
    subject = SubjectOf(
        {FirstText(reply.body.get_object(), {"sandboxID", "volumeID", "templateID", "name"})});
  co_return co_await SendJson(call.exchange, reply.status, std::move(reply.body));
}

Task<> Control::Fail(api::Call* call, Error error) {
  http::Exchange* exchange = call->exchange;
  const api::Route* route = call->route;
  // A 404 would read as "there is no such thing", on which clients carry on.
  if (route == nullptr)
    co_return co_await SendError(exchange, call->malformed ? 400 : 501, error.message);
  // The key is valid, but was refused for its role or its rate. The body is still unread.
  if (route->role() && call->org.empty() && !exchange->anonymous())
    std::ignore = co_await call->ReadBody();

  if (MeansSandboxGone(error)) error.kind = ErrorKind::kNotFound;
  if (StatusOf(error.kind) == 500) {
    WriteLog(LogLevel::kWarning, error.message,
             {{"request_id", exchange->trace().id}, {"route", exchange->trace().route}});
  }
  if (error.kind == ErrorKind::kCapacity || RetryAfter(error)) {
    exchange->AddHeader("Retry-After", RetryAfter(error).value_or("1"));
  } else if (route->retry != kRunsAgain && !exchange->Header("Idempotency-Key")) {
    exchange->AddHeader("Should-Retry", "false");
  }
  const int status = StatusOf(error.kind);
  json::object body = ErrorBody(status, error.message);
  // Of all E2B's errors, only these have a text for their code.
  if (route->pattern.starts_with("/volumecontent/")) body["code"] = StrCat(status);
  std::ignore = co_await SendJson(exchange, status, std::move(body));
}

}  // namespace space::api::e2b
