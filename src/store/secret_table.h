// Secrets. A value is here only in encrypted form.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/id.h"
#include "base/json.h"
#include "policy/credentials.h"
#include "store/table_base.h"

namespace space {

// The location of a value in the user's own secret store.
struct SecretReference {
  std::string source;
  std::string path;
  std::string field;
};

struct Secret {
  OrgId org;
  std::string name;
  policy::Scope scope;
  std::string sealed_value;
  SecretReference reference;  // Instead of a value, if it names a source.
  int64_t version = 0;
  Timestamp created_at;
  Timestamp updated_at;
  std::map<std::string, std::string> labels;
  // For any kind but a value, `sealed_value` holds the credential as a JSON object, and `details`
  // has those of its members that are not secret.
  policy::SecretKind kind = policy::SecretKind::kValue;
  json::object details;
  std::string placeholder_prefix;  // Empty for the usual one.
  // What the credential was last exchanged for. Save does not write it.
  std::string sealed_tokens;

  bool is_reference() const { return !reference.source.empty(); }
  // It has no hosts of its own, and goes only where a policy's host_headers name it.
  bool is_unbound() const { return scope.hosts.empty() && !is_reference(); }
  // `random` has at least 16 bytes.
  std::string PlaceholderOf(std::string_view random) const;
  // Fails if `use` has a host or place that the secret's owner has not allowed.
  Result<> CheckCovers(policy::Scope use) const {
    if (is_unbound()) use.hosts.clear();
    if (is_unbound() && scope.headers.empty()) use.headers.clear();
    return scope.CheckCovers(use);
  }
};

namespace store {

// A change that cannot be flushed fails with kOutcomeUnknown.
class SecretTable : public TableBase {
 public:
  using TableBase::TableBase;

  // If `replaces` is given, it must equal the stored secret's updated_at, or zero if none is
  // stored. Otherwise this fails with ChangeTable::kOvertaken.
  Async<> Save(Secret secret, std::optional<Timestamp> replaces = {}, bool drop_tokens = false);
  // Locks the tokens until `end`, because using a refresh token twice can revoke it. False if
  // another caller has the lock, or the tokens are no longer `secret`'s.
  Async<bool> BeginRenewal(Secret secret, Timestamp end);
  // Gives that lock up, and stores `sealed_tokens` unless the tokens have been dropped or replaced.
  Async<> EndRenewal(Secret secret, Timestamp end, std::string sealed_tokens);
  Async<std::optional<Secret>> Find(OrgId org, std::string name);
  // Sorted by name. It omits the server's own secrets, whose names start with a dot.
  Async<std::vector<Secret>> List(OrgId org, std::string after, size_t limit);
  // False if there was none.
  Async<bool> Remove(OrgId org, std::string name);
  Async<int64_t> Count(OrgId org);
  // Every worker with a gateway that has the secret's value, and perhaps some others.
  Async<std::vector<std::string>> WorkersThatMayHold(OrgId org, std::string name);
};

}  // namespace store
}  // namespace space
