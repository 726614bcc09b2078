// Secrets. A value is here only in encrypted form.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/id.h"
#include "db/database.h"
#include "policy/credentials.h"

namespace space {

// Where in the user's own store a value is.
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

  bool is_reference() const { return !reference.source.empty(); }
  // It has no hosts of its own, and goes only where a policy's host_headers name it.
  bool is_unbound() const { return scope.hosts.empty() && !is_reference(); }
  // Says where in `use` its owner has not allowed it.
  Result<> CheckCovers(policy::Scope use) const {
    if (is_unbound()) use.hosts.clear();
    if (is_unbound() && scope.headers.empty()) use.headers.clear();
    return scope.CheckCovers(use);
  }
};

namespace store {

// A change that cannot be flushed fails with kOutcomeUnknown.
class SecretTable {
 public:
  explicit SecretTable(db::Database* database) : database_(database) {}

  // With `replaces`, it fails with ChangeTable::kOvertaken unless that is when the stored one was
  // updated, or zero if there is none.
  Async<> Save(Secret secret, std::optional<Timestamp> replaces = {});
  Async<std::optional<Secret>> Find(OrgId org, std::string name);
  // By name.
  // Without the server's own, whose names start with a dot.
  Async<std::vector<Secret>> List(OrgId org, std::string after, size_t limit);
  // False if there was none.
  Async<bool> Remove(OrgId org, std::string name);
  Async<int64_t> Count(OrgId org);
  // All those with a gateway that has its value, and perhaps some more.
  Async<std::vector<std::string>> WorkersThatMayHold(OrgId org, std::string name);

 private:
  db::Database* database_;
};

}  // namespace store
}  // namespace space
