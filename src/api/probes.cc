#include "api/probes.h"

#include "api/inputs.h"
#include "base/crypto.h"

namespace space::api {
namespace {

std::string_view ProbedPath(const http::Head& request) {
  return std::string_view(request.target).substr(0, request.target.find('?'));
}

}  // namespace

bool IsProbe(const http::Head& request) {
  const std::string_view path = ProbedPath(request);
  return request.method == "GET" && (path == "/livez" || path == "/readyz" || path == "/metrics");
}

Result<> Probes::CheckReady() const {
  if (stopping_) return MakeError(ErrorKind::kUnavailable, "stopping");
  for (const auto& check : checks_) TRY(check());
  return Ok();
}

Task<> Probes::Handle(http::Exchange* exchange) {
  if (!IsProbe(exchange->request())) co_return co_await others_->Handle(exchange);
  const std::string_view path = ProbedPath(exchange->request());

  exchange->set_anonymous(true);
  exchange->trace().route = kRoute;
  exchange->AddHeader("Cache-Control", "no-store");
  int status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string text = "ok\n";
  if (path == "/readyz") {
    if (const Result<> ready = CheckReady(); !ready) {
      status = 503;
      text = ready.error().message + '\n';
    }
  } else if (path == "/metrics") {
    if (token_.empty() ? is_open_ : SecretsEqual(BearerToken(*exchange), token_)) {
      type = "text/plain; version=0.0.4; charset=utf-8";
      text = metrics_->Text();
    } else {
      exchange->AddHeader("WWW-Authenticate", "Bearer");
      status = 401;
      text = "set metrics.token_file, and send its token as a bearer token\n";
    }
  }
  std::ignore = co_await exchange->Respond(status, type, text);
}

}  // namespace space::api
