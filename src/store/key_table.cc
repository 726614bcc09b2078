#include "store/key_table.h"

#include "base/crypto.h"
#include "db/table.h"

namespace space::store {
namespace {

constexpr Reason kTooManyKeys{"full"};
constexpr Reason kNoSuchKey{"absent"};
constexpr Reason kHigherRole{"above"};
constexpr size_t kMaxKnown = 16'384;
constexpr size_t kKeysAtOnce = 500;
constexpr Duration kRetryPause = 5s;
// An emptied organisation keeps its row for a while, under a name that starts with a dot.
constexpr std::string_view kNotEmptied = "name NOT LIKE '.%' AND ";

db::ColumnList OrgColumns(Org& org) {
  return {{"o.id", &org.id},
          {"o.name", &org.name},
          {"o.disabled", &org.disabled},
          {"o.created_at", &org.created_at},
          {"o.deleted_at <> 0", &org.deleting}};
}
constexpr db::Table<Org> kOrgRows("orgs o", OrgColumns);

// A role that a later release has added grants the least.
db::ColumnList ApiKeyColumns(ApiKey& key) {
  return {{"k.name", &key.name},
          {"k.role", db::Enum<kRoles, Role::kViewer>(&key.role)},
          {"k.created_at", &key.created_at},
          {"k.expires_at", &key.expires_at}};
}
constexpr db::Table<ApiKey> kApiKeyRows("api_keys k", ApiKeyColumns);

db::ColumnList PrincipalColumns(Principal& principal) {
  db::ColumnList columns = {{"k.sha256", &principal.key_hash},
                            {"q.requests_per_minute", &principal.requests_per_minute}};
  for (const db::ColumnList& more : {OrgColumns(principal.org), ApiKeyColumns(principal.key)})
    columns.insert(columns.end(), more.begin(), more.end());
  return columns;
}
constexpr db::Table<Principal> kPrincipalRows(
    "api_keys k JOIN orgs o ON o.id = k.org_id LEFT JOIN quotas q ON q.org_id = o.id",
    PrincipalColumns);

}  // namespace

std::optional<Principal> KeyTable::Recall(const KeyId& id, Duration age) const {
  const auto found = known_.find(id);
  if (found == known_.end() || Passed(found->second.read_at + age)) return std::nullopt;
  return found->second;
}

Async<std::map<KeyId, Principal>> KeyTable::Read(std::vector<KeyId> ids) {
  std::map<KeyId, Principal> found;
  const Deadline read_at = After(0ms);
  const uint64_t changes = changes_;
  for (size_t next = 0; next < ids.size();) {
    std::vector<std::string> marks;
    std::vector<db::SqlValue> values;
    for (; next < ids.size() && values.size() < kKeysAtOnce; ++next) {
      values.emplace_back(ids[next].hex);
      marks.push_back(StrCat('$', values.size()));
    }
    const std::string condition = StrCat("substr(k.sha256, 1, 16) IN (", Join(marks, ", "), ')');
    CO_TRY_ASSIGN(std::vector<Principal> principals,
                  co_await kPrincipalRows.Where(database_, condition, std::move(values)));
    for (Principal& principal : principals) {
      principal.read_at = read_at;
      found[principal.key_id()] = principal;
    }
  }
  retry_at_.reset();
  for (const KeyId& id : ids) known_.erase(id);
  if (known_.size() >= kMaxKnown) known_.clear();
  if (changes == changes_) known_.insert(found.begin(), found.end());
  co_return found;
}

Async<std::optional<Principal>> KeyTable::FindById(KeyId id) {
  const bool avoided = retry_at_ && !Passed(*retry_at_);
  if (auto known = Recall(id, avoided ? outage_memory_ : memory_)) co_return known;
  if (retry_at_) retry_at_ = After(kRetryPause);
  auto found = co_await Read(std::vector<KeyId>(1, id));
  if (found) co_return found->empty() ? std::nullopt : std::optional(found->begin()->second);
  if (found.error().kind != ErrorKind::kUnavailable) co_return found.error();
  retry_at_ = After(kRetryPause);
  if (auto known = Recall(id, outage_memory_)) co_return known;
  co_return found.error();
}

Async<std::optional<Principal>> KeyTable::Find(std::string key) {
  const std::string hash = ToHex(Sha256(key));
  const KeyId id{hash.substr(0, KeyId::kDigits)};
  CO_TRY_ASSIGN(std::optional<Principal> found, co_await FindById(id));
  if (found && !SecretsEqual(found->key_hash, hash)) found.reset();
  co_return found;
}

Async<std::optional<OrgId>> KeyTable::FindOwner(std::string key) {
  CO_TRY_ASSIGN(const std::optional<Principal> found, co_await Find(std::move(key)));
  co_return found ? std::optional(found->org.id) : std::nullopt;
}

void KeyTable::Forget(const OrgId& org) {
  std::erase_if(known_, [&org](const auto& each) { return each.second.org.id == org; });
  ++changes_;
}

Async<db::Rows> KeyTable::Change(std::vector<db::Statement> statements) {
  CO_TRY_ASSIGN(db::Rows rows, co_await database_->Transact(std::move(statements)));
  known_.clear();
  ++changes_;
  CO_TRY(co_await database_->Persist());
  co_return rows;
}

Async<> KeyTable::SetKey(std::string org_name, std::string key_name, std::string key, Role role) {
  const int64_t now = ToMicros(Now());
  CO_TRY(co_await database_->Transact(
      {{"INSERT INTO orgs (id, name, created_at) VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING",
        {OrgId::New().str(), org_name, now}},
       // Locks the row, for processes that start together.
       {"UPDATE orgs SET disabled = disabled WHERE name = $1", {org_name}},
       {"DELETE FROM token_holders WHERE key_id = (SELECT substr(k.sha256, 1, 16) FROM api_keys k "
        "JOIN orgs o ON o.id = k.org_id WHERE o.name = $1 AND k.name = $2 AND k.sha256 <> $3)",
        {org_name, key_name, ToHex(Sha256(key))}},
       {"INSERT INTO api_keys (org_id, name, sha256, created_at, role) "
        "SELECT id, $2, $3, $4, $5 FROM orgs WHERE name = $1 "
        "ON CONFLICT (org_id, name) DO UPDATE SET sha256 = $3, created_at = $4, role = $5 "
        "WHERE api_keys.sha256 <> $3 OR api_keys.role <> $5",
        {org_name, key_name, ToHex(Sha256(key)), now, std::string(kRoles(role))}}}));
  known_.clear();
  ++changes_;
  co_return Ok();
}

Async<> KeyTable::AddKey(OrgId org, ApiKey described, std::string key) {
  const Result<db::Rows> added = co_await Change(
      {{"UPDATE orgs SET disabled = disabled WHERE id = $1", {org.str()}},
       db::Guard(kTooManyKeys,
                 {"SELECT 1 WHERE (SELECT COUNT(*) FROM api_keys WHERE org_id = $1) < $2",
                  {org.str(), kMaxKeysPerOrg}}),
       {"INSERT INTO api_keys (org_id, name, sha256, created_at, role, expires_at) "
        "VALUES ($1, $2, $3, $4, $5, $6)",
        {org.str(), described.name, ToHex(Sha256(key)), ToMicros(described.created_at),
         std::string(kRoles(described.role)), db::Field(&described.expires_at).Get()}}});
  if (added) co_return Ok();
  if (added.error().kind != ErrorKind::kConflict) co_return added.error();
  if (added.error().Is(kTooManyKeys)) {
    co_return MakeError(ErrorKind::kConflict, "the organisation has its limit of ", kMaxKeysPerOrg,
                        " API keys; remove some");
  }
  co_return MakeError(ErrorKind::kConflict, "an API key named ", Quote(described.name),
                      " exists already");
}

Async<std::vector<ApiKey>> KeyTable::ListKeys(OrgId org, std::string after, size_t limit) {
  return kApiKeyRows.Where(database_, "org_id = $1 AND name > $2 ORDER BY name LIMIT $3",
                           {org.str(), after, static_cast<int64_t>(limit)});
}

Async<KeyId> KeyTable::RemoveKey(OrgId org, std::string name, Role remover) {
  const auto removed = co_await db::One<std::string>(Change(
      {db::Guard(kNoSuchKey, {"UPDATE api_keys SET role = role WHERE org_id = $1 AND name = $2 "
                              "RETURNING 1",
                              {org.str(), name}}),
       db::Guard(kHigherRole, {"SELECT 1 FROM api_keys WHERE org_id = $1 AND name = $2 "
                               "AND role IN ('viewer', 'member', 'admin', $3)",
                               {org.str(), name, std::string(kRoles(remover))}}),
       {"DELETE FROM token_holders WHERE key_id = (SELECT substr(sha256, 1, 16) FROM api_keys "
        "WHERE org_id = $1 AND name = $2)",
        {org.str(), name}},
       {"DELETE FROM api_keys WHERE org_id = $1 AND name = $2 RETURNING sha256",
        {org.str(), name}}}));
  if (removed) co_return KeyId{removed->substr(0, KeyId::kDigits)};
  if (removed.error().kind != ErrorKind::kConflict) co_return removed.error();
  if (removed.error().Is(kHigherRole))
    co_return MakeError(ErrorKind::kForbidden, "only an operator can remove an operator's key");
  co_return MakeError(ErrorKind::kNotFound, "no API key ", Quote(name));
}

Async<Org> KeyTable::AddOrg(std::string name) {
  const Org org{.id = OrgId::New(), .name = std::move(name), .created_at = Now()};
  const db::Statement insert{"INSERT INTO orgs (id, name, created_at) VALUES ($1, $2, $3)",
                             {org.id.str(), org.name, ToMicros(org.created_at)}};
  const Result<db::Rows> added = co_await Change({insert});
  if (added) co_return org;
  if (added.error().kind != ErrorKind::kConflict) co_return added.error();
  co_return MakeError(ErrorKind::kConflict, "an organisation named ", Quote(org.name),
                      " exists already");
}

Async<Org> KeyTable::GetOrg(std::string name) {
  CO_TRY_ASSIGN(const std::vector<Org> found,
                co_await kOrgRows.Where(database_, StrCat(kNotEmptied, "name = $1"), {name}));
  if (found.empty()) co_return MakeError(ErrorKind::kNotFound, "no organisation ", Quote(name));
  co_return found.front();
}

Async<std::vector<Org>> KeyTable::ListOrgs(std::string after, size_t limit) {
  return kOrgRows.Where(database_, StrCat(kNotEmptied, "name > $1 ORDER BY name LIMIT $2"),
                        {after, static_cast<int64_t>(limit)});
}

Async<> KeyTable::SetDisabled(OrgId org, bool disabled) {
  const db::Statement update{
      "UPDATE orgs SET disabled = $2 WHERE id = $1 AND deleted_at = 0 RETURNING 1",
      {org.str(), int64_t{disabled}}};
  CO_TRY_ASSIGN(const db::Rows rows, co_await Change({update}));
  if (rows.empty()) co_return MakeError(ErrorKind::kConflict, "the organisation is being deleted");
  co_return Ok();
}

Async<std::string> KeyTable::NameOf(OrgId org) {
  return db::One<std::string>(database_->Run("SELECT name FROM orgs WHERE id = $1", {org.str()}),
                              "");
}

Async<bool> KeyTable::HasOrg(std::string name) {
  return db::Any(database_->Run("SELECT 1 FROM orgs WHERE name = $1", {name}));
}

}  // namespace space::store
