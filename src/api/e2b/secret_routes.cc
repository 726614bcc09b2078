// Secrets. No reply holds a value, and none of these takes an idempotency key, which would store a
// hash of one.
#include "api/e2b/network.h"
#include "api/e2b/route.h"
#include "api/request/request_fields.h"
#include "api/steps/secret_changes.h"
#include "store/metadata.h"

namespace space::api::e2b {
namespace {

using Target = egress::SecretChange::Target;

constexpr std::string_view kIdPrefix = "sec_";
constexpr size_t kMaxLabels = 32;

json::object Describe(const Secret& secret) {
  return {{"secretID", StrCat(kIdPrefix, secret.name)},
          {"name", secret.name},
          {"placeholder", PlaceholderFor(secret.name)},
          {"currentVersion", secret.version},
          {"metadata", store::TextsToJson(secret.labels)},
          {"createdAt", FormatTimestamp(secret.created_at)},
          {"updatedAt", FormatTimestamp(secret.updated_at)}};
}

egress::SecretChange ReadChange(ObjectReader& fields, Target target) {
  egress::SecretChange change{.value = fields.Text(fields.Need("value"), 64 * kKiB),
                              .target = target};
  if (const Result<> valid = policy::CheckSecretValue(change.value.value_or("")); !valid)
    fields.Reject("value", valid.error().message);
  if (!fields.Has("metadata")) return change;
  ObjectReader metadata = fields.Object("metadata");
  std::map<std::string, std::string>& labels = change.labels.emplace();
  for (const std::string& name : metadata.Keys()) {
    if (name.size() > kMaxNameBytes) metadata.Reject(name, "a name is up to 128 bytes");
    labels[name] = metadata.Text(name, kKiB).value_or("");
  }
  if (labels.size() > kMaxLabels)
    fields.Reject("metadata", StrCat("is limited to ", kMaxLabels, " entries"));
  return change;
}

// From its id or its name.
Task<std::string> NameOf(const Call* call) {
  const std::string& given = call->parameters.front();
  if (given.starts_with(kIdPrefix)) co_return given.substr(kIdPrefix.size());
  co_return co_await ResolveSecretName(call, given);
}

Async<Reply> Put(Call* call, std::string name, egress::SecretChange change, int status) {
  CO_TRY_ASSIGN(const Secret secret,
                co_await StoreSecret(call->services, call->org, name, std::move(change)));
  co_return Reply{status, Describe(secret)};
}

Async<Reply> CreateSecret(Call* call) {
  ObjectReader fields(call->body);
  const std::string name = ToLower(fields.Text(fields.Need("name"), kMaxNameBytes).value_or(""));
  if (!policy::CheckSecretName(name) || name.starts_with(kIdPrefix) ||
      name.find('.') != std::string::npos)
    fields.Reject("name", "is 1 to 128 letters, digits, '_' and '-', and does not start with sec_");
  egress::SecretChange change = ReadChange(fields, Target::kNewUnbound);
  RejectIfUsed(fields, "randomizedPlaceholder");
  CO_TRY(fields.Finish());
  co_return co_await Put(call, name, std::move(change), 201);
}

Async<Reply> UpdateSecret(Call* call) {
  ObjectReader fields(call->body);
  egress::SecretChange change = ReadChange(fields, Target::kExisting);
  CO_TRY(fields.Finish());
  const std::string name = co_await NameOf(call);
  co_return co_await Put(call, name, std::move(change), 200);
}

Async<Reply> GetSecret(Call* call) {
  const std::string name = co_await NameOf(call);
  CO_TRY_ASSIGN(const Secret secret, co_await call->services->secrets->Get(call->org, name));
  co_return Reply{200, Describe(secret)};
}

Async<Reply> DeleteSecret(Call* call) {
  const std::string name = co_await NameOf(call);
  CO_TRY(co_await WithdrawSecret(call->services, call->org, name));
  co_return Reply{};
}

Async<Reply> ListSecrets(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "secrets"));
  CO_TRY_ASSIGN(auto secrets,
                co_await call->services->secrets->List(call->org, page.after, page.limit + 1));
  co_return page.Respond(*call, std::move(secrets), Describe, &Secret::name);
}

}  // namespace

std::vector<Route> SecretRoutes() {
  return {
      {"POST /secrets", CreateSecret, kMember, kAnyWorker, kJson, kRunsAgain},
      {"GET /secrets?limit&nextToken", ListSecrets, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"GET /secrets/{id*}", GetSecret, kViewer, kAnyWorker, kJson, kRunsAgain},
      {"POST /secrets/{id*}", UpdateSecret, kMember, kAnyWorker, kJson, kRunsAgain},
      {"DELETE /secrets/{id*}", DeleteSecret, kMember, kAnyWorker, kJson, kRunsAgain},
  };
}

Task<std::string> ResolveSecretName(const Call* call, std::string name) {
  const std::string lower = ToLower(name);
  if (lower == name) co_return name;
  const Result<Secret> as_spelt = co_await call->services->secrets->Get(call->org, name);
  co_return !as_spelt && as_spelt.error().kind == ErrorKind::kNotFound ? lower : name;
}

Task<> ResolveSecretNames(const Call* call, policy::Document* document) {
  for (policy::HostHeaders& rule : document->host_headers) {
    for (policy::HeaderValue& value : rule.headers) {
      for (policy::HeaderPiece& piece : value.pieces) {
        // A deleted secret keeps its spelling, by which the policy that is replaced knows it.
        const std::string name = co_await ResolveSecretName(call, piece.secret);
        if (name == piece.secret) continue;
        if (co_await call->services->secrets->Get(call->org, name)) piece.secret = name;
      }
    }
  }
}

}  // namespace space::api::e2b
