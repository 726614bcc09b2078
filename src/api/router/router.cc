#include "api/router/router.h"

#include "api/console/web_console.h"
#include "api/e2b/control.h"
#include "api/e2b/front.h"
#include "api/mcp/front.h"
#include "api/native/api.h"
#include "api/preview/front.h"

namespace space::api {
namespace {

Async<> AdmitAndServe(Front* front, Call* call) {
  CO_TRY(co_await front->Screen(call));
  if (const Route* route = call->route) {
    call->exchange->trace().route = route->name;
    if (const std::optional<Role> role = route->role()) CO_TRY(co_await call->Admit(*role));
  }
  co_return co_await front->Serve(call);
}

}  // namespace

Router::Router(const Executor& executor, const Services* services, const Probes* probes,
               const e2b::Site& site)
    : services_(services), probes_(probes), domains_{*services->preview_hosts, site.domain} {
  fronts_[Dialect::kNative] = std::make_shared<native::Api>();
  fronts_[Dialect::kE2b] = std::make_shared<e2b::Control>(executor, services->sandboxes, site);
  fronts_[Dialect::kEnvd] = fronts_[Dialect::kPort] = std::make_shared<e2b::Front>(*services);
  fronts_[Dialect::kMcp] = std::make_shared<mcp::Front>();
  fronts_[Dialect::kPreview] = std::make_shared<preview::Front>();
}

Task<> Router::Handle(http::Exchange* exchange) {
  exchange->set_anonymous(true);
  Call call{ClassifyRequest(exchange->request(), domains_), services_, exchange};
  if (call.dialect == Dialect::kProbe) co_return co_await probes_->Serve(exchange);
  if (call.dialect == Dialect::kConsole) co_return co_await SendConsoleFile(exchange);

  call.offered_keys = OfferedKeys(*exchange, call.dialect);
  Front* front = fronts_.at(call.dialect).get();
  const Result<> served = co_await AdmitAndServe(front, &call);
  if (!served && !exchange->responded()) co_await front->Fail(&call, served.error());
}

Task<> Router::Refuse(http::Exchange* exchange, Error error) {
  return native::Api::Refuse(exchange, std::move(error));
}

}  // namespace space::api
