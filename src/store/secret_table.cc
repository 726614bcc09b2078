#include "store/secret_table.h"

#include "base/crypto.h"
#include "db/table.h"
#include "policy/document.h"
#include "store/change_table.h"
#include "store/metadata.h"

std::string space::Secret::PlaceholderOf(std::string_view random) const {
  return StrCat(placeholder_prefix.empty() ? policy::kPlaceholderPrefix : placeholder_prefix,
                ToHex(random.substr(0, 16)));
}

namespace space::store {
namespace {

// Empty lists are left out, because ReadScope refuses them.
json::object ScopeToStored(const policy::Scope& scope) {
  json::object object = policy::ScopeToJson(scope);
  if (scope.hosts.empty()) object.erase("hosts");
  if (scope.headers.empty()) object.erase("headers");
  return object;
}

Result<> ReadStoredScope(const json::object& stored, policy::Scope* scope) {
  ObjectReader fields(stored);
  *scope = policy::ReadScope(fields);
  return fields.Finish();
}

std::string SealedFromText(std::string_view text) { return FromBase64(text).value_or(""); }

json::object SameObject(const json::object& object) { return object; }

db::ColumnList SecretColumns(Secret& secret) {
  return {{"org_id", &secret.org, db::kKey},
          {"name", &secret.name, db::kKey},
          {"created_at", &secret.created_at},
          {"updated_at", &secret.updated_at, db::kMutable},
          {"scope", db::Json<ScopeToStored, ReadStoredScope>(&secret.scope), db::kMutable},
          {"sealed_value", db::Text<ToBase64, SealedFromText>(&secret.sealed_value), db::kMutable},
          {"source", &secret.reference.source, db::kMutable},
          {"source_path", &secret.reference.path, db::kMutable},
          {"source_field", &secret.reference.field, db::kMutable},
          {"version", &secret.version, db::kMutable},
          {"labels", db::Json<TextsToJson, TextsFromJson>(&secret.labels), db::kMutable},
          {"kind", db::Enum<policy::kSecretKinds, policy::SecretKind::kValue>(&secret.kind),
           db::kMutable},
          {"details", db::Json<SameObject, SameObject>(&secret.details), db::kMutable},
          {"placeholder_prefix", &secret.placeholder_prefix, db::kMutable},
          {"sealed_tokens", db::Text<ToBase64, SealedFromText>(&secret.sealed_tokens)}};
}
constexpr db::Table<Secret> kSecretRows("secrets", SecretColumns);

// Every change is flushed, so that a power cut cannot bring back a value that was withdrawn.
Async<> FlushSecrets(db::Database* database) {
  const Result<> flushed = co_await database->Persist();
  if (flushed) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable, flushed.error().message,
                      "; the change is made, but a power cut could undo it")
      .Because(db::kOutcomeUnknown);
}

}  // namespace

Async<> SecretTable::Save(Secret secret, std::optional<Timestamp> replaces, bool drop_tokens) {
  std::vector<db::Statement> statements = {
      ChangeTable::Counting(secret.org, ChangeTable::kSecrets)};
  if (replaces) {
    statements.push_back(
        db::Guard(ChangeTable::kOvertaken,
                  {"SELECT 1 WHERE $3 = COALESCE("
                   "(SELECT updated_at FROM secrets WHERE org_id = $1 AND name = $2), 0)",
                   {secret.org.str(), secret.name, ToMicros(*replaces)}}));
  }
  statements.push_back(kSecretRows.Upsert(secret));
  if (drop_tokens) {
    statements.push_back(
        {"UPDATE secrets SET sealed_tokens = '', renewing_until = 0 WHERE org_id = $1 AND name = "
         "$2",
         {secret.org.str(), secret.name}});
  }
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return co_await FlushSecrets(database_);
}

Async<bool> SecretTable::BeginRenewal(Secret secret, Timestamp end) {
  // A time further ahead than any renewal lasts was stored before the clock was set back.
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Run(
                    "UPDATE secrets SET renewing_until = $5 WHERE org_id = $1 AND name = $2 AND "
                    "sealed_tokens = $3 AND (renewing_until < $4 OR renewing_until > $6) "
                    "RETURNING name",
                    {secret.org.str(), secret.name, ToBase64(secret.sealed_tokens), ToMicros(Now()),
                     ToMicros(end), ToMicros(end + 5min)}));
  co_return !rows.empty();
}

// Sealed tokens are unique, so they tell whose they are even after the lock has run out. Having
// none does not, because the credential may have been replaced meanwhile.
Async<> SecretTable::EndRenewal(Secret secret, Timestamp end, std::string sealed_tokens) {
  CO_TRY(co_await database_->Run(
      "UPDATE secrets SET sealed_tokens = $4, renewing_until = 0 WHERE org_id = $1 AND name = $2 "
      "AND sealed_tokens = $3 AND (sealed_tokens <> '' OR renewing_until = $5)",
      {secret.org.str(), secret.name, ToBase64(secret.sealed_tokens), ToBase64(sealed_tokens),
       ToMicros(end)}));
  co_return sealed_tokens == secret.sealed_tokens ? Ok() : co_await FlushSecrets(database_);
}

Async<std::optional<Secret>> SecretTable::Find(OrgId org, std::string name) {
  return db::First(kSecretRows.Where(database_, "org_id = $1 AND name = $2", {org.str(), name}));
}

Async<std::vector<Secret>> SecretTable::List(OrgId org, std::string after, size_t limit) {
  return kSecretRows.Where(
      database_, "org_id = $1 AND name > $2 AND name NOT LIKE '.%' ORDER BY name LIMIT $3",
      {org.str(), after, static_cast<int64_t>(limit)});
}

Async<bool> SecretTable::Remove(OrgId org, std::string name) {
  CO_TRY_ASSIGN(const db::Rows rows,
                co_await database_->Transact(
                    {ChangeTable::Counting(org, ChangeTable::kSecrets),
                     {"DELETE FROM secrets WHERE org_id = $1 AND name = $2 RETURNING name",
                      {org.str(), name}}}));
  CO_TRY(co_await FlushSecrets(database_));
  co_return !rows.empty();
}

// A sandbox that is in another state reads its secrets afresh before it runs again.
Async<std::vector<std::string>> SecretTable::WorkersThatMayHold(OrgId org, std::string name) {
  return db::All<std::string>(
      database_->Run("SELECT DISTINCT owner FROM sandboxes WHERE org_id = $1 AND "
                     "state IN ('creating', 'running', 'paused', 'deleting') AND "
                     "(placeholders LIKE $2 OR network_policy LIKE $2)",
                     {org.str(), StrCat('%', name, '%')}));
}

Async<int64_t> SecretTable::Count(OrgId org) {
  return db::One<int64_t>(
      database_->Run("SELECT COUNT(*) FROM secrets WHERE org_id = $1", {org.str()}));
}

}  // namespace space::store
