// Organisations and their API keys. Only a key's hash is stored: a key is 256 random bits, so a
// slow hash would add nothing.
#pragma once

#include <map>
#include <optional>

#include "base/enum_names.h"
#include "base/id.h"
#include "store/database.h"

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
};

struct ApiKey {
  std::string name;
  Role role = Role::kViewer;
  Timestamp created_at;
  std::optional<Timestamp> expires_at;
};

// Whose a key is. It may have expired.
struct Principal {
  Org org;
  ApiKey key;
  std::optional<int64_t> requests_per_minute;
};

}  // namespace space

namespace space::store {

class KeyTable {
 public:
  static constexpr int64_t kMaxKeysPerOrg = 1000;
  // While the database cannot be reached, what it said of a key holds this long.
  static constexpr Duration kOutageMemory = 15min;

  explicit KeyTable(Database* database, Duration memory = 1s)
      : database_(database), memory_(memory) {}

  // What another process has changed may take `memory` to show.
  Async<std::optional<Principal>> Find(std::string key);
  Async<std::optional<OrgId>> FindOwner(std::string key);
  // After a change, made elsewhere in this process, to what a Principal holds.
  void Forget();

  // Makes the organisation if there is none, and replaces its key of that name.
  Async<> SetKey(std::string org_name, std::string key_name, std::string key,
                 Role role = Role::kAdmin);
  Async<> AddKey(OrgId org, ApiKey described, std::string key);
  Async<std::vector<ApiKey>> ListKeys(OrgId org, std::string after, size_t limit);
  // Only an operator can remove an operator's.
  Async<> RemoveKey(OrgId org, std::string name, Role remover);

  Async<Org> AddOrg(std::string name);
  Async<Org> GetOrg(std::string name);
  Async<std::vector<Org>> ListOrgs(std::string after, size_t limit);
  Async<> SetDisabled(OrgId org, bool disabled);
  Async<std::string> NameOf(OrgId org);
  Async<bool> HasOrg(std::string name);

 private:
  struct Known {
    Principal principal;
    Deadline read_at;
  };

  std::optional<Principal> Recall(const std::string& hash, Duration age) const;
  // Returns once it survives a power cut.
  Async<> Change(std::vector<Statement> statements);

  Database* database_;
  Duration memory_;
  std::map<std::string, Known> known_;  // By hash. A key that is not valid is never remembered.
  uint64_t changes_ = 0;
  // Set while the database fails. Until then, a key that is known does not wait for it.
  std::optional<Deadline> retry_at_;
};

}  // namespace space::store
