#include "store/secret_table.h"

#include "base/crypto.h"
#include "policy/document.h"
#include "store/change_table.h"
#include "store/metadata.h"

namespace space::store {
namespace {

constexpr std::string_view kSelect =
    "SELECT org_id, name, scope, sealed_value, source, source_path, source_field, version, "
    "created_at, updated_at, labels FROM secrets WHERE org_id = $1 AND ";

Async<std::vector<Secret>> ReadSecrets(Async<db::Rows> query) {
  CO_TRY_ASSIGN(const db::Rows rows, co_await std::move(query));
  std::vector<Secret> secrets;
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    Secret& secret = secrets.emplace_back(Secret{columns.As<OrgId>(), columns.Text()});
    CO_TRY_ASSIGN(const json::object scope, ParseJsonObject(columns.Text()));
    ObjectReader fields(scope);
    secret.scope = policy::ReadScope(fields);
    CO_TRY(fields.Finish());
    secret.sealed_value = FromBase64(columns.Text()).value_or("");
    secret.reference = {columns.Text(), columns.Text(), columns.Text()};
    secret.version = columns.Int();
    secret.created_at = columns.Time();
    secret.updated_at = columns.Time();
    CO_TRY_ASSIGN(const json::object labels, ParseJsonObject(columns.Text()));
    secret.labels = TextsFromJson(labels);
  }
  co_return secrets;
}

// ReadScope refuses an empty list.
std::string ScopeToText(const policy::Scope& scope) {
  json::object object = policy::ScopeToJson(scope);
  if (scope.hosts.empty()) object.erase("hosts");
  if (scope.headers.empty()) object.erase("headers");
  return ToJson(std::move(object));
}

// So that a power cut brings back no value that was withdrawn.
Async<> FlushSecrets(db::Database* database) {
  const Result<> flushed = co_await database->Persist();
  if (flushed) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable, flushed.error().message,
                      "; the change is made, but a power cut could undo it")
      .With("reason", std::string(db::kOutcomeUnknown));
}

}  // namespace

Async<> SecretTable::Save(Secret secret, std::optional<Timestamp> replaces) {
  const SecretReference& reference = secret.reference;
  std::vector<db::Statement> statements = {
      ChangeTable::Counting(secret.org, ChangeTable::kSecrets)};
  if (replaces) {
    statements.push_back(
        db::Guard(std::string(ChangeTable::kOvertaken),
                  {"SELECT 1 WHERE $3 = COALESCE("
                   "(SELECT updated_at FROM secrets WHERE org_id = $1 AND name = $2), 0)",
                   {secret.org.str(), secret.name, ToMicros(*replaces)}}));
  }
  statements.push_back(
      {"INSERT INTO secrets (org_id, name, scope, sealed_value, source, source_path, source_field, "
       "version, created_at, updated_at, labels) "
       "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) "
       "ON CONFLICT (org_id, name) DO UPDATE SET scope = $3, sealed_value = $4, source = $5, "
       "source_path = $6, source_field = $7, version = $8, updated_at = $10, labels = $11",
       {secret.org.str(), secret.name, ScopeToText(secret.scope), ToBase64(secret.sealed_value),
        reference.source, reference.path, reference.field, secret.version,
        ToMicros(secret.created_at), ToMicros(secret.updated_at),
        ToJson(TextsToJson(secret.labels))}});
  CO_TRY(co_await database_->Transact(std::move(statements)));
  co_return co_await FlushSecrets(database_);
}

Async<std::optional<Secret>> SecretTable::Find(OrgId org, std::string name) {
  return db::First(ReadSecrets(database_->Run(StrCat(kSelect, "name = $2"), {org.str(), name})));
}

Async<std::vector<Secret>> SecretTable::List(OrgId org, std::string after, size_t limit) {
  return ReadSecrets(
      database_->Run(StrCat(kSelect, "name > $2 AND name NOT LIKE '.%' ORDER BY name LIMIT $3"),
                     {org.str(), after, static_cast<int64_t>(limit)}));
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
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT DISTINCT owner FROM sandboxes WHERE org_id = $1 AND "
                              "state IN ('creating', 'running', 'paused', 'deleting') AND "
                              "(placeholders LIKE $2 OR network_policy LIKE $2)",
                              {org.str(), StrCat('%', name, '%')}));
  std::vector<std::string> workers;
  workers.reserve(rows.size());
  for (const db::Row& row : rows) workers.push_back(db::Columns(row).Text());
  co_return workers;
}

Async<int64_t> SecretTable::Count(OrgId org) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT COUNT(*) FROM secrets WHERE org_id = $1", {org.str()}));
  co_return db::Columns(rows.front()).Int();
}

}  // namespace space::store
