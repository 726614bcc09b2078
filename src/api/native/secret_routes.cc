// Secrets. No reply holds a value, and none of these takes an idempotency key, which would store a
// hash of one.
#include "api/native/conditional.h"
#include "api/native/views.h"
#include "api/steps/secret_changes.h"

namespace space::api::native {
namespace {

json::object DescribeSecret(const Secret& secret) {
  json::object view = policy::ScopeToJson(secret.scope);
  const SecretReference& reference = secret.reference;
  view.insert({{"name", secret.name},
               {"source", nullptr},
               {"version", secret.version},
               {"created_at", FormatTimestamp(secret.created_at)},
               {"updated_at", FormatTimestamp(secret.updated_at)}});
  if (secret.is_reference())
    view["source"] = {{"name", reference.source},
                      {"path", reference.path},
                      {"field", TextOrNull(reference.field)}};
  return view;
}

Result<egress::SecretChange> ParseChange(const json::object& body) {
  ObjectReader fields(body);
  egress::SecretChange change{.value = fields.Text("value", 8 * kKiB),
                              .scope = policy::ReadScope(fields)};
  if (const Result<> valid = change.value ? policy::CheckSecretValue(*change.value) : Ok(); !valid)
    fields.Reject("value", valid.error().message);
  if (fields.Has("source")) {
    if (change.value) fields.Reject("source", "cannot be given with a value");
    ObjectReader source = fields.Object("source");
    change.reference = {source.Text(source.Need("name"), 128).value_or(""),
                        source.Text(source.Need("path"), kKiB).value_or(""),
                        source.Text("field", 256).value_or("")};
  }
  TRY(fields.Finish());
  return change;
}

Async<Reply> PutSecret(Call* call) {
  const std::string& name = call->parameters.front();
  CO_TRY(policy::CheckSecretName(name));
  CO_TRY_ASSIGN(egress::SecretChange change, ParseChange(call->body));
  change.precondition = [call, &name](const std::optional<Secret>& current) {
    return CheckConditions(*call, current ? std::optional(DescribeSecret(*current)) : std::nullopt,
                           StrCat("the secret ", name));
  };
  CO_TRY_ASSIGN(const Secret secret,
                co_await StoreSecret(call->services, call->org, name, std::move(change)));
  co_return Tagged(call, {.body = DescribeSecret(secret)});
}

Async<Reply> GetSecret(Call* call) {
  CO_TRY_ASSIGN(const Secret secret,
                co_await call->services->secrets->Get(call->org, call->parameters.front()));
  co_return Tagged(call, {.body = DescribeSecret(secret)});
}

Async<Reply> DeleteSecret(Call* call) {
  const std::string& name = call->parameters.front();
  CO_TRY(co_await WithdrawSecret(call->services, call->org, name));
  co_return Acknowledged();
}

Async<Reply> ListSecrets(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "secrets"));
  CO_TRY_ASSIGN(auto secrets,
                co_await call->services->secrets->List(call->org, page.after, page.limit + 1));
  co_return page.Respond(*call, std::move(secrets), DescribeSecret, &Secret::name);
}

}  // namespace

std::vector<Route> SecretRoutes() {
  return {
      {"GET /v1/secrets?limit&cursor", ListSecrets, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"PUT /v1/secrets/{name}", PutSecret, kMember, kAnyWorker, kJson, kRunsAgain},
      {"GET /v1/secrets/{name}", GetSecret, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"DELETE /v1/secrets/{name}", DeleteSecret, kMember, kAnyWorker, kJson, kRunsAgain},
  };
}

}  // namespace space::api::native
