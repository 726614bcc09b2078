// Secrets. No reply holds a value, and none of these takes an idempotency key, which would store a
// hash of one.
#include <ranges>

#include "api/native/conditional.h"
#include "api/native/views.h"
#include "api/request/request_fields.h"
#include "api/steps/secret_changes.h"

namespace space::api::native {
namespace {

json::object DescribeSecret(const Secret& secret) {
  json::object view = policy::ScopeToJson(secret.scope);
  const SecretReference& reference = secret.reference;
  view.insert({{"name", secret.name},
               {"kind", policy::kSecretKinds(secret.kind)},
               {"details", secret.details},
               {"placeholder_prefix", TextOrNull(secret.placeholder_prefix)},
               {"source", nullptr},
               {"version", secret.version},
               {"created_at", FormatTimestamp(secret.created_at)},
               {"updated_at", FormatTimestamp(secret.updated_at)}});
  if (BoolAt(secret.details, "login"))
    view["details"].get_object()["logged_in"] = !secret.sealed_tokens.empty();
  if (secret.is_reference())
    view["source"] = {{"name", reference.source},
                      {"path", reference.path},
                      {"field", TextOrNull(reference.field)}};
  return view;
}

Result<egress::SecretChange> ParseChange(const json::object& body) {
  ObjectReader fields(body);
  egress::SecretChange change{.value = fields.Text("value", 8 * kKiB),
                              .placeholder_prefix = fields.Text("placeholder_prefix", kKiB)};
  change.scope = policy::ReadScope(fields, &change.emptied);
  if (const Result<> valid = change.value ? policy::CheckSecretValue(*change.value) : Ok(); !valid)
    fields.Reject("value", valid.error().message);
  if (const std::string prefix = change.placeholder_prefix.value_or(""); !prefix.empty()) {
    if (const Result<> valid = policy::CheckPlaceholderPrefix(prefix); !valid)
      fields.Reject("placeholder_prefix", valid.error().message);
  }
  for (const std::string_view key : policy::kSecretKinds.names | std::views::drop(1)) {
    if (!fields.Has(key)) continue;
    if (change.value) fields.Reject(key, "cannot be given with a value or another credential");
    change.kind = *policy::kSecretKinds.Parse(key);
    egress::ReadCredential(change.kind, fields.Object(key));
    change.value = ToJson(ObjectAt(body, key));
  }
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

Async<Reply> GiveSecret(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  const std::string& name = call->parameters.back();
  CO_TRY(policy::CheckSecretName(name));
  ObjectReader fields(call->body);
  policy::Placeholder use = ReadSecretUse(fields, name);
  CO_TRY(fields.Finish());
  Result<> given =
      co_await call->services->sandboxes->SetSecret(call->org, id, name, std::move(use));
  if (given) co_return Acknowledged();
  // The checks are those of a create, whose request has a list.
  const std::string& message = given.error().message;
  if (!message.starts_with("secrets[0]")) co_return given.error();
  co_return MakeError(given.error().kind, message.substr(message.find(' ') + 1));
}

Async<Reply> TakeSecret(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  const std::string& name = call->parameters.back();
  CO_TRY(policy::CheckSecretName(name));
  CO_TRY_ASSIGN(const Sandbox before, call->Find());
  // Also for a repeat, which must not return before the first has taken effect.
  CO_TRY(co_await call->services->sandboxes->SetSecret(call->org, id, name, std::nullopt));
  if (!egress::SecretsOf(before.spec.network).contains(name))
    co_return MakeError(ErrorKind::kNotFound, "the sandbox has no secret ", name,
                        "; name the secret, not its variable");
  if (!egress::SecretsOf({before.spec.network.policy}).contains(name)) co_return Acknowledged();
  co_return MakeError(ErrorKind::kConflict, "the sandbox's policy still sends the secret ", name,
                      " in a header; change the policy to stop that");
}

}  // namespace

std::vector<Route> SecretRoutes() {
  return {
      {"GET /v1/secrets?limit&cursor", ListSecrets, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"PUT /v1/secrets/{name}", PutSecret, kMember, kAnyWorker, kJson, kRunsAgain},
      {"GET /v1/secrets/{name}", GetSecret, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"DELETE /v1/secrets/{name}", DeleteSecret, kMember, kAnyWorker, kJson, kRunsAgain},
      {"PUT /v1/sandboxes/{id}/secrets/{name}", GiveSecret, kMember, kSandbox, kJson, kRunsAgain},
      {"DELETE /v1/sandboxes/{id}/secrets/{name}", TakeSecret, kMember, kSandbox, kJson,
       kRunsAgain},
  };
}

}  // namespace space::api::native
