#include "egress/secrets.h"

#include "base/crypto.h"
#include "base/log.h"
#include "store/change_table.h"

namespace space::egress {
namespace {

constexpr int64_t kMaxSecretsPerOrg = 10'000;
constexpr int kTries = 16;
// Failures are cached, so that a failing source is not asked again for every request.
constexpr Duration kFailureLifetime = 1s;

// Bound into the ciphertext, so that whoever can write the database cannot redirect a value.
std::string ContextOf(const Secret& secret) {
  std::string context = StrCat(secret.org.str(), '\n', secret.name, '\n');
  for (const policy::Destination& host : secret.scope.hosts) context += host.ToString() + ' ';
  return StrCat(context, '\n', Join(secret.scope.headers, " "));
}

Error NoSuchSecret(std::string_view name) {
  return MakeError(ErrorKind::kNotFound, "no secret ", Quote(name));
}

Error Lacks(std::string field, std::string_view name) {
  return FieldError(ErrorKind::kSchema, field, "is required, as there is no secret ", name, " yet");
}

}  // namespace

Result<std::string> Secrets::Open(const Secret& secret) const {
  if (auto value = Decrypt(key_, secret.sealed_value, ContextOf(secret))) return std::move(*value);
  return MakeError(
      ErrorKind::kConflict, "the secret ", secret.name,
      " cannot be decrypted, as it or the file secrets-key has been changed; set its value again");
}

Async<const SecretSource*> Secrets::SourceOf(Secret secret) {
  CO_TRY_ASSIGN(const std::string org_name, co_await orgs_.NameOf(secret.org));
  co_return sources_->Check(org_name, secret);
}

Async<Secret> Secrets::Put(OrgId org, std::string name, SecretChange change) {
  const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  // Another worker may change it between the read and the write.
  for (int tries = 0; tries < kTries; ++tries) {
    Result<Secret> put = co_await TryToPut(org, name, change);
    if (put || !put.error().Is(store::ChangeTable::kOvertaken)) co_return put;
  }
  co_return MakeError(ErrorKind::kUnavailable, "the secret ", name, " keeps changing; try again");
}

Async<Secret> Secrets::TryToPut(OrgId org, std::string name, SecretChange change) {
  CO_TRY_ASSIGN(const std::optional<Secret> earlier, co_await table_.Find(org, name));
  if (change.precondition) CO_TRY(change.precondition(earlier));
  const bool narrows = !change.value && !change.reference;
  const bool unbound = change.target == SecretChange::Target::kNewUnbound;
  if (earlier && unbound)
    co_return MakeError(ErrorKind::kConflict, "there is a secret ", name, " already");
  if (!earlier && change.target == SecretChange::Target::kExisting) co_return NoSuchSecret(name);
  if (!earlier) {
    if (narrows || (change.scope.hosts.empty() && !unbound))
      co_return Lacks(narrows ? "value" : "hosts", name);
    CO_TRY_ASSIGN(const int64_t count, co_await table_.Count(org));
    if (count >= kMaxSecretsPerOrg)
      co_return MakeError(ErrorKind::kNoSpace, "an organisation has at most ", kMaxSecretsPerOrg,
                          " secrets");
  }
  Secret secret = earlier.value_or(Secret{.org = org, .name = name, .created_at = Now()});
  if (narrows) {
    if (const Result<> covered = secret.CheckCovers(change.scope); !covered) {
      co_return MakeError(ErrorKind::kForbidden, "the secret ", name, ' ', covered.error().message,
                          "; to widen it, give its value again");
    }
    if (!secret.is_reference()) {
      CO_TRY_ASSIGN(change.value, Open(secret));
    }
  } else {
    secret.reference = change.reference.value_or(SecretReference());
  }
  if (!change.scope.hosts.empty()) secret.scope.hosts = std::move(change.scope.hosts);
  if (!change.scope.headers.empty()) secret.scope.headers = std::move(change.scope.headers);
  if (secret.scope.hosts.empty() && secret.is_reference()) {
    co_return FieldError(ErrorKind::kSchema, "hosts", "is required with a source");
  }
  if (!secret.is_unbound() && secret.scope.headers.empty())
    secret.scope.headers = {"Authorization", "X-API-Key"};
  if (change.labels) secret.labels = std::move(*change.labels);
  if (change.reference) CO_TRY(co_await SourceOf(secret));
  secret.sealed_value = change.value ? Encrypt(key_, *change.value, ContextOf(secret)) : "";
  secret.version += 1;
  const Timestamp replaces = secret.updated_at;
  secret.updated_at = std::max(Now(), FromMicros(ToMicros(replaces) + 1));
  CO_TRY(co_await table_.Save(secret, replaces));
  co_return secret;
}

Async<Secret> Secrets::Get(OrgId org, std::string name) {
  CO_TRY_ASSIGN(std::optional<Secret> secret, co_await table_.Find(std::move(org), name));
  if (!secret) co_return NoSuchSecret(name);
  co_return std::move(*secret);
}

Async<> Secrets::Delete(OrgId org, std::string name) {
  const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  CO_TRY_ASSIGN(const bool existed, co_await table_.Remove(std::move(org), name));
  co_return existed ? Ok() : NoSuchSecret(name);
}

Async<std::optional<gateway::Secret>> Secrets::ForGateway(OrgId org, std::string name) {
  CO_TRY_ASSIGN(const std::optional<Secret> secret, co_await table_.Find(std::move(org), name));
  if (!secret) co_return std::nullopt;
  const Result<std::string> value = secret->is_reference() ? "" : Open(*secret);
  LogIfFailed(value, "leaving a secret out");
  if (!value) co_return std::nullopt;
  // The version is a time, because a counter would start again when a name is reused.
  co_return gateway::Secret{name, ToMicros(secret->updated_at), secret->scope, *value,
                            secret->is_unbound()};
}

Async<> Secrets::FetchInto(OrgId org, gateway::SupplySecret* supply) {
  CO_TRY_ASSIGN(const Secret secret, co_await Get(std::move(org), supply->name));
  supply->version = ToMicros(secret.updated_at);
  CO_TRY_ASSIGN(const SecretSource* source, co_await SourceOf(secret));
  CO_TRY_ASSIGN(supply->value, co_await sources_->Fetch(secret.reference));
  supply->lifetime_ms = source->refresh.count();
  co_return Ok();
}

Task<gateway::SupplySecret> Secrets::Fetch(OrgId org, std::string name) {
  gateway::SupplySecret supply{.name = std::move(name), .lifetime_ms = kFailureLifetime.count()};
  if (const Result<> fetched = co_await FetchInto(std::move(org), &supply); !fetched) {
    LogIfFailed(fetched, "fetching the secret ", supply.name);
    // The guest is told this, and the details of the operator's store are not its business.
    supply.failure = "its source failed; the server's log says how";
  }
  co_return supply;
}

}  // namespace space::egress
