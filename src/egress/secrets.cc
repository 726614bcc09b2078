#include "egress/secrets.h"

#include "base/crypto.h"
#include "base/log.h"
#include "store/change_table.h"

namespace space::egress {
namespace {

constexpr int64_t kMaxSecretsPerOrg = 10'000;
constexpr int kTries = 16;

// Bound into the ciphertext, so that whoever can write the database cannot redirect a value.
std::string ContextOf(const Secret& secret) {
  std::string context = StrCat(secret.org.str(), '\n', secret.name, '\n');
  for (const policy::Destination& host : secret.scope.hosts) context += host.ToString() + ' ';
  context += StrCat('\n', Join(secret.scope.headers, " "));
  // What is at its default adds nothing, as the secrets that were stored without it must open.
  for (const policy::PlaceList& list : policy::kPlaceLists) {
    const std::vector<std::string>& names = secret.scope.*list.names;
    if (list.place != policy::Place::kHeader && !names.empty())
      context += StrCat('\n', list.key, ' ', Join(names, " "));
  }
  if (secret.kind == policy::SecretKind::kValue) return context;
  return StrCat(context, "\nkind ", policy::kSecretKinds(secret.kind));
}

Result<> ChangeScope(SecretChange change, Secret* secret) {
  const bool names_places = std::ranges::any_of(policy::kPlaceLists, [&](const auto& list) {
    return !(change.scope.*list.names).empty() &&
           change.scope.*list.names != secret->scope.*list.names;
  });
  policy::Scope& scope = change.scope;
  scope.FillFrom(secret->scope);
  for (const policy::Place place : change.emptied) (scope.*policy::ListOf(place).names).clear();
  if (scope.hosts.empty() && (secret->is_reference() || secret->kind != policy::SecretKind::kValue))
    return FieldError(ErrorKind::kSchema, "hosts", "is required, except with a plain value");
  if (secret->kind == policy::SecretKind::kAws) {
    if (names_places)
      return MakeError(ErrorKind::kSchema,
                       "an AWS key signs requests, so it has no headers, query, paths or fields");
    scope = {std::move(scope.hosts), {"Authorization"}};
  }
  if (!scope.hosts.empty() && scope.headers.empty())
    scope.headers = {"Authorization", "X-API-Key", std::string(policy::kVendorHeaders)};
  secret->scope = std::move(scope);
  return Ok();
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

Result<OpenedSecret> Secrets::OpenCredential(Secret secret) const {
  TRY_ASSIGN(const std::string text, Open(secret));
  TRY_ASSIGN(const json::object object, ParseJsonObject(text));
  const ObjectReader fields(object);
  OpenedSecret opened{secret, ReadCredential(secret.kind, fields), ToHex(Sha256(text))};
  TRY(fields.Finish());
  const auto* oauth = std::get_if<OauthCredential>(&opened.credential);
  if (oauth != nullptr && oauth->takes_login) {
    opened.login_placeholder = secret.PlaceholderOf(
        HmacSha256(key_, StrCat("login placeholder\n", secret.org.str(), '\n', secret.name)));
  }
  return opened;
}

// For a secret whose credential has been given again. That is how a user ends a login.
bool Secrets::KeepsTokens(const Secret& earlier, const Secret& next) const {
  if (earlier.kind != policy::SecretKind::kOauth) return false;
  const Result<OpenedSecret> before = OpenCredential(earlier);
  const Result<OpenedSecret> after = OpenCredential(next);
  return before && after && after->login_placeholder.empty() &&
         before->Lineage() == after->Lineage();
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
    // Tools have saved the login's placeholder, which has the prefix.
    if (BoolAt(secret.details, "login") &&
        change.placeholder_prefix.value_or(secret.placeholder_prefix) != secret.placeholder_prefix)
      co_return FieldError(ErrorKind::kSchema, "placeholder_prefix",
                           "can change only with a new login");
    if (!secret.is_reference()) {
      CO_TRY_ASSIGN(change.value, Open(secret));
    }
  } else {
    secret.reference = change.reference.value_or(SecretReference());
    // Sandboxes would otherwise send a whole key file as if it were a value.
    if (earlier && earlier->kind != change.kind) {
      co_return MakeError(ErrorKind::kConflict, "the secret ", name, " is of the kind ",
                          policy::kSecretKinds(earlier->kind),
                          "; give that kind again, or remove the secret first");
    }
    secret.kind = change.kind;
    if (secret.kind != policy::SecretKind::kValue) {
      CO_TRY_ASSIGN(json::object credential, ParseJsonObject(*change.value));
      if (earlier)
        KeepLimits(ParseJsonObject(Open(*earlier).value_or("")).value_or(earlier->details),
                   &credential);
      secret.details = DetailsOf(credential);
      change.value = ToJson(std::move(credential));
    }
  }
  CO_TRY(ChangeScope(change, &secret));
  secret.placeholder_prefix = change.placeholder_prefix.value_or(secret.placeholder_prefix);
  if (change.labels) secret.labels = std::move(*change.labels);
  if (change.reference) CO_TRY(co_await SourceOf(secret));
  secret.sealed_value = change.value ? Encrypt(key_, *change.value, ContextOf(secret)) : "";
  secret.version += 1;
  const Timestamp replaces = secret.updated_at;
  secret.updated_at = std::max(Now(), FromMicros(ToMicros(replaces) + 1));
  const bool drops_tokens = earlier && !narrows && !KeepsTokens(*earlier, secret);
  if (drops_tokens) secret.sealed_tokens.clear();
  CO_TRY(co_await table_.Save(secret, replaces, drops_tokens));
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
  // The version is a time, because a counter would start again when a name is reused.
  gateway::Secret given{name, ToMicros(secret->updated_at), secret->scope,
                        "",   secret->is_unbound(),         secret->kind};
  const auto fill = [&]() -> Result<> {
    if (secret->is_reference()) return Ok();
    if (secret->kind == policy::SecretKind::kValue) {
      TRY_ASSIGN(given.value, Open(*secret));
      return Ok();
    }
    TRY_ASSIGN(const OpenedSecret opened, OpenCredential(*secret));
    const Credential* credential = &opened.credential;
    if (const auto* aws = std::get_if<AwsCredential>(credential)) given.services = aws->services;
    if (const auto* oauth = std::get_if<OauthCredential>(credential))
      given.token_url = oauth->token_url;
    if (const auto* google = std::get_if<GoogleCredential>(credential))
      given.token_url = google->token_url;
    given.login_placeholder = opened.login_placeholder;
    return Ok();
  };
  const Result<> filled = fill();
  LogIfFailed(filled, "leaving a secret out");
  co_return filled ? std::optional(std::move(given)) : std::nullopt;
}

}  // namespace space::egress
