// Organisations and their API keys. Only a key's hash is stored: a key is 256 random bits, so a
// slow hash would add nothing.
#pragma once

#include <map>
#include <optional>

#include "base/enum_names.h"
#include "base/id.h"
#include "store/table_base.h"

namespace space {

// Each may do all that those before it may.
enum class Role : uint8_t { kViewer, kMember, kAdmin, kOperator };
inline constexpr EnumNames<Role, 4> kRoles = {{"viewer", "member", "admin", "operator"}};

// The organisation and the key that a server starts with.
inline constexpr std::string_view kFirstOrg = "default";
inline constexpr std::string_view kFirstKey = "local";

struct Org {
  OrgId id;
  std::string name;
  bool disabled = false;  // None of its keys works.
  Timestamp created_at;
  bool deleting = false;  // It is being deleted, and cannot be enabled again.
};

// The first digits of a key's hash. Unlike its name, no later key can have it.
struct KeyId {
  static constexpr size_t kDigits = 16;

  std::string hex;

  auto operator<=>(const KeyId&) const = default;
};

struct ApiKey {
  std::string name;
  Role role = Role::kViewer;
  Timestamp created_at;
  std::optional<Timestamp> expires_at;
};

// An API key with its organisation. The key may have expired.
struct Principal {
  Org org;
  ApiKey key;
  std::optional<int64_t> requests_per_minute;
  std::string key_hash;  // In hex.
  Deadline read_at;      // When the query that read this began.

  KeyId key_id() const { return {key_hash.substr(0, KeyId::kDigits)}; }
};

}  // namespace space

namespace space::store {

class KeyTable : public TableBase {
 public:
  static constexpr int64_t kMaxKeysPerOrg = 1000;
  static constexpr Duration kMemory = 500ms;

  // Keys are cached for `memory`, so another process's change may take that long to show. While the
  // database is unreachable, a cached key stays valid for `outage_memory`.
  explicit KeyTable(db::Database* database, Duration memory = kMemory, Duration outage_memory = 15s)
      : TableBase(database), memory_(memory), outage_memory_(outage_memory) {}

  Duration outage_memory() const { return outage_memory_; }

  Async<std::optional<Principal>> Find(std::string key);
  // The id is no secret, so the caller must have other proof.
  Async<std::optional<Principal>> FindById(KeyId id);
  Async<std::optional<OrgId>> FindOwner(std::string key);
  // Reads these keys from the database, bypassing the cache. Missing ones are left out.
  Async<std::map<KeyId, Principal>> Read(std::vector<KeyId> ids);
  // Drops the organisation's cached keys. Call it after changing its rows through another table.
  void Forget(const OrgId& org);

  // Makes the organisation if there is none, and replaces its key of that name.
  Async<> SetKey(std::string org_name, std::string key_name, std::string key,
                 Role role = Role::kAdmin);
  Async<> AddKey(OrgId org, ApiKey described, std::string key);
  Async<std::vector<ApiKey>> ListKeys(OrgId org, std::string after, size_t limit);
  // Only an operator can remove an operator's key.
  Async<KeyId> RemoveKey(OrgId org, std::string name, Role remover);

  Async<Org> AddOrg(std::string name);
  Async<Org> GetOrg(std::string name);
  Async<std::vector<Org>> ListOrgs(std::string after, size_t limit);
  // Fails with kConflict for one that is being deleted.
  Async<> SetDisabled(OrgId org, bool disabled);
  Async<std::string> NameOf(OrgId org);
  Async<bool> HasOrg(std::string name);

 private:
  std::optional<Principal> Recall(const KeyId& id, Duration age) const;
  // Runs the transaction, clears the cache, and flushes.
  Async<db::Rows> Change(std::vector<db::Statement> statements);

  Duration memory_;
  Duration outage_memory_;
  std::map<KeyId, Principal> known_;  // A key that is not valid is never remembered.
  uint64_t changes_ = 0;
  // Set while the database is failing. Until this time, cached keys are used without a query.
  std::optional<Deadline> retry_at_;
};

}  // namespace space::store
