#include "api/access.h"

#include "api/inputs.h"
#include "api/roles.h"

namespace space::api {

Async<Principal> Access::Admit(http::Exchange* exchange, std::vector<std::string> keys) {
  std::optional<Principal> found;
  for (std::string& key : keys) {
    CO_TRY_ASSIGN(found, co_await keys_->Find(std::move(key)));
    if (found) break;
  }
  if (!found) co_return MakeError(ErrorKind::kUnauthorized, "the API key is not valid");
  const ApiKey& key = found->key;
  http::Trace& trace = exchange->trace();
  trace.org = found->org.id;
  trace.key = key.name;

  // A key that no longer works can neither use up the rate limit nor fill the audit log.
  const Timestamp now = Now();
  if (key.expires_at && *key.expires_at <= now) {
    co_return MakeError(ErrorKind::kUnauthorized, "the API key expired at ",
                        FormatTimestamp(*key.expires_at));
  }
  if (found->org.disabled) {
    co_return MakeError(ErrorKind::kForbidden, "the organisation ", found->org.name,
                        " has been disabled; ask the operator");
  }
  exchange->set_anonymous(false);

  const Role needed = RoleFor(trace.route);
  // An operator can always lift a limit.
  const bool exempt = needed == Role::kOperator && key.role == Role::kOperator;
  if (found->requests_per_minute && !exempt)
    CO_TRY(co_await rates_.Admit(found->org.id, *found->requests_per_minute, now));
  trace.audited = needed != Role::kViewer && !trace.route.empty();
  if (key.role < needed) {
    co_return MakeError(ErrorKind::kForbidden, "this needs the role ", kRoles(needed),
                        ", and the API key ", Quote(key.name), " has the role ", kRoles(key.role));
  }
  co_return std::move(*found);
}

Async<Principal> Access::AdmitBearer(http::Exchange* exchange) {
  const std::string key = BearerToken(*exchange);
  if (key.empty()) {
    co_return MakeError(ErrorKind::kUnauthorized,
                        "send an API key as 'Authorization: Bearer KEY'; `space env` prints one");
  }
  co_return co_await Admit(exchange, {key});
}

}  // namespace space::api
