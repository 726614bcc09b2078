#include "api/monitoring/probes.h"

#include "api/request/inputs.h"
#include "base/crypto.h"

namespace space::api {

bool IsProbe(const http::Head& request) {
  const std::string_view path = PathOf(request);
  return request.method == "GET" && (path == "/livez" || path == "/readyz" || path == "/metrics");
}

Result<> Probes::CheckReady() const {
  if (stopping_) return MakeError(ErrorKind::kUnavailable, "stopping");
  for (const auto& check : checks_) TRY(check());
  return Ok();
}

Task<> Probes::Serve(http::Exchange* exchange) const {
  const std::string_view path = PathOf(exchange->request());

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
