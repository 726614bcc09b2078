#include "store/key_table.h"

#include "base/crypto.h"

namespace space::store {
namespace {

constexpr size_t kMaxKnown = 16'384;
constexpr Duration kRetryPause = 5s;
constexpr std::string_view kSelectOrgs = "SELECT id, name, disabled, created_at FROM orgs WHERE ";

Org ReadOrg(Columns& columns) {
  return {columns.As<OrgId>(), columns.Text(), columns.Int() != 0, columns.Time()};
}

// A role of a later release's grants the least.
ApiKey ReadKey(Columns& columns) {
  return {columns.Text(), kRoles.Parse(columns.Text()).value_or(Role::kViewer), columns.Time(),
          columns.TimeOrNull()};
}

template <typename T>
std::vector<T> ReadEach(const Rows& rows, T (*read)(Columns&)) {
  std::vector<T> all;
  for (const Row& row : rows) {
    Columns columns(row);
    all.push_back(read(columns));
  }
  return all;
}

}  // namespace

std::optional<Principal> KeyTable::Recall(const std::string& hash, Duration age) const {
  const auto found = known_.find(hash);
  if (found == known_.end() || Passed(found->second.read_at + age)) return std::nullopt;
  return found->second.principal;
}

Async<std::optional<Principal>> KeyTable::Find(std::string key) {
  const std::string hash = Sha256(key);
  const bool avoided = retry_at_ && !Passed(*retry_at_);
  if (auto known = Recall(hash, avoided ? kOutageMemory : memory_)) co_return known;
  if (retry_at_) retry_at_ = After(kRetryPause);

  const Deadline read_at = After(0ms);
  const uint64_t changes = changes_;
  const Result<Rows> rows = co_await database_->Run(
      "SELECT o.id, o.name, o.disabled, o.created_at, k.name, k.role, k.created_at, k.expires_at, "
      "COALESCE(q.requests_per_minute, -1) FROM api_keys k JOIN orgs o ON o.id = k.org_id "
      "LEFT JOIN quotas q ON q.org_id = o.id WHERE k.sha256 = $1",
      {ToHex(hash)});
  if (!rows) {
    if (rows.error().kind != ErrorKind::kUnavailable) co_return rows.error();
    retry_at_ = After(kRetryPause);
    if (auto known = Recall(hash, kOutageMemory)) co_return known;
    co_return rows.error();
  }
  retry_at_.reset();
  known_.erase(hash);
  if (rows->empty()) co_return std::nullopt;

  Columns columns(rows->front());
  Principal principal{ReadOrg(columns), ReadKey(columns)};
  if (const int64_t rate = columns.Int(); rate >= 0) principal.requests_per_minute = rate;
  if (known_.size() >= kMaxKnown) known_.clear();
  if (changes == changes_) known_[hash] = {principal, read_at};
  co_return principal;
}

Async<std::optional<OrgId>> KeyTable::FindOwner(std::string key) {
  CO_TRY_ASSIGN(const std::optional<Principal> found, co_await Find(std::move(key)));
  co_return found ? std::optional(found->org.id) : std::nullopt;
}

void KeyTable::Forget() {
  known_.clear();
  ++changes_;
}

Async<> KeyTable::Change(std::vector<Statement> statements) {
  CO_TRY(co_await database_->Transact(std::move(statements)));
  Forget();
  co_return co_await database_->Persist();
}

Async<> KeyTable::SetKey(std::string org_name, std::string key_name, std::string key, Role role) {
  const int64_t now = ToMicros(Now());
  CO_TRY(co_await database_->Transact(
      {{"INSERT INTO orgs (id, name, created_at) VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING",
        {OrgId::New().str(), org_name, now}},
       // Processes that start together take turns.
       {"UPDATE orgs SET disabled = disabled WHERE name = $1", {org_name}},
       {"INSERT INTO api_keys (org_id, name, sha256, created_at, role) "
        "SELECT id, $2, $3, $4, $5 FROM orgs WHERE name = $1 "
        "ON CONFLICT (org_id, name) DO UPDATE SET sha256 = $3, created_at = $4, role = $5 "
        "WHERE api_keys.sha256 <> $3 OR api_keys.role <> $5",
        {org_name, key_name, ToHex(Sha256(key)), now, std::string(kRoles(role))}}}));
  Forget();
  co_return Ok();
}

Async<> KeyTable::AddKey(OrgId org, ApiKey described, std::string key) {
  const Result<> added = co_await Change(
      {{"UPDATE orgs SET disabled = disabled WHERE id = $1", {org.str()}},
       Guard("full", {"SELECT 1 WHERE (SELECT COUNT(*) FROM api_keys WHERE org_id = $1) < $2",
                      {org.str(), kMaxKeysPerOrg}}),
       {"INSERT INTO api_keys (org_id, name, sha256, created_at, role, expires_at) "
        "VALUES ($1, $2, $3, $4, $5, $6)",
        {org.str(), described.name, ToHex(Sha256(key)), ToMicros(described.created_at),
         std::string(kRoles(described.role)), TimeOrNull(described.expires_at)}}});
  if (added || added.error().kind != ErrorKind::kConflict) co_return added;
  if (HasReason(added.error(), "full")) {
    co_return MakeError(ErrorKind::kConflict, "the organisation has its limit of ", kMaxKeysPerOrg,
                        " API keys; remove some");
  }
  co_return MakeError(ErrorKind::kConflict, "an API key named ", Quote(described.name),
                      " exists already");
}

Async<std::vector<ApiKey>> KeyTable::ListKeys(OrgId org, std::string after, size_t limit) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT name, role, created_at, expires_at FROM api_keys "
                                        "WHERE org_id = $1 AND name > $2 ORDER BY name LIMIT $3",
                                        {org.str(), after, static_cast<int64_t>(limit)}));
  co_return ReadEach(rows, ReadKey);
}

Async<> KeyTable::RemoveKey(OrgId org, std::string name, Role remover) {
  const Result<> removed =
      co_await Change({Guard("absent", {"SELECT 1 FROM api_keys WHERE org_id = $1 AND name = $2",
                                        {org.str(), name}}),
                       Guard("above", {"DELETE FROM api_keys WHERE org_id = $1 AND name = $2 "
                                       "AND role IN ('viewer', 'member', 'admin', $3) RETURNING 1",
                                       {org.str(), name, std::string(kRoles(remover))}})});
  if (removed || removed.error().kind != ErrorKind::kConflict) co_return removed;
  if (HasReason(removed.error(), "above"))
    co_return MakeError(ErrorKind::kForbidden, "only an operator can remove an operator's key");
  co_return MakeError(ErrorKind::kNotFound, "no API key ", Quote(name));
}

Async<Org> KeyTable::AddOrg(std::string name) {
  const Org org{.id = OrgId::New(), .name = std::move(name), .created_at = Now()};
  const Statement insert{"INSERT INTO orgs (id, name, created_at) VALUES ($1, $2, $3)",
                         {org.id.str(), org.name, ToMicros(org.created_at)}};
  const Result<> added = co_await Change({insert});
  if (added) co_return org;
  if (added.error().kind != ErrorKind::kConflict) co_return added.error();
  co_return MakeError(ErrorKind::kConflict, "an organisation named ", Quote(org.name),
                      " exists already");
}

Async<Org> KeyTable::GetOrg(std::string name) {
  CO_TRY_ASSIGN(const Rows rows, co_await database_->Run(StrCat(kSelectOrgs, "name = $1"), {name}));
  if (rows.empty()) co_return MakeError(ErrorKind::kNotFound, "no organisation ", Quote(name));
  co_return ReadEach(rows, ReadOrg).front();
}

Async<std::vector<Org>> KeyTable::ListOrgs(std::string after, size_t limit) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run(StrCat(kSelectOrgs, "name > $1 ORDER BY name LIMIT $2"),
                                        {after, static_cast<int64_t>(limit)}));
  co_return ReadEach(rows, ReadOrg);
}

Async<> KeyTable::SetDisabled(OrgId org, bool disabled) {
  const Statement update{"UPDATE orgs SET disabled = $2 WHERE id = $1",
                         {org.str(), int64_t{disabled}}};
  return Change({update});
}

Async<std::string> KeyTable::NameOf(OrgId org) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT name FROM orgs WHERE id = $1", {org.str()}));
  co_return rows.empty() ? "" : Columns(rows.front()).Text();
}

Async<bool> KeyTable::HasOrg(std::string name) {
  CO_TRY_ASSIGN(const Rows rows,
                co_await database_->Run("SELECT 1 FROM orgs WHERE name = $1", {name}));
  co_return !rows.empty();
}

}  // namespace space::store
