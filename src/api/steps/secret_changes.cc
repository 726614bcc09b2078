#include "api/steps/secret_changes.h"

namespace space::api {

Async<Secret> StoreSecret(const Services* services, OrgId org, std::string name,
                          egress::SecretChange change) {
  Result<Secret> stored = co_await services->secrets->Put(org, name, std::move(change));
  // A conflict is what the repeat of a create gets. Any other refusal has changed nothing.
  if (!stored && stored.error().kind != ErrorKind::kConflict &&
      !stored.error().Is(db::kOutcomeUnknown))
    co_return stored;
  const Result<> told = co_await services->networks->SecretChanged(org, name);
  if (stored) CO_TRY(told);
  co_return stored;
}

Async<> WithdrawSecret(const Services* services, OrgId org, std::string name) {
  const Result<> deleted = co_await services->secrets->Delete(org, name);
  // Also for a repeat, which must not return before the first has taken effect.
  CO_TRY(co_await services->networks->SecretChanged(org, name));
  co_return deleted;
}

}  // namespace space::api
