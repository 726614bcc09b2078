// The key that the organisation's snapshots are encrypted under.
#include "api/native/route.h"
#include "api/native/views.h"

namespace space::api::native {
namespace {

Async<Reply> GetKey(Call* call) {
  CO_TRY_ASSIGN(const keys::KeyStatus status,
                co_await call->services->data_keys->Status(call->org));
  const auto& wrapped = status.wrapped;
  co_return Reply{
      .body = {
          {"provider", status.provider},
          {"state", !wrapped               ? "unused"
                    : status.fault.empty() ? "available"
                                           : "unavailable"},
          {"message", TextOrNull(status.fault)},
          {"wrapped_by",
           TextOrNull(wrapped ? wrapped->text.substr(0, wrapped->text.rfind(':')) : "")},
          {"updated_at", TimeOrNull(wrapped ? std::optional(wrapped->updated_at) : std::nullopt)}}};
}

Async<Reply> RewrapKey(Call* call) {
  CO_TRY(ObjectReader(call->body).Finish());
  CO_TRY(co_await call->services->data_keys->Rewrap(call->org));
  co_return co_await GetKey(call);
}

}  // namespace

std::vector<Route> KeyRoutes() {
  return {
      {"GET /v1/encryption-key", GetKey, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"POST /v1/encryption-key:rewrap", RewrapKey, kAdmin, kAnyWorker, kJson, kRunsAgain},
  };
}

}  // namespace space::api::native
