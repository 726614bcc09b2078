// Secrets. A value is here only in encrypted form.
#pragma once

#include <optional>
#include <vector>

#include "base/id.h"
#include "policy/credentials.h"
#include "store/database.h"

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

  bool is_reference() const { return !reference.source.empty(); }
};

namespace store {

class SecretTable {
 public:
  explicit SecretTable(Database* database) : database_(database) {}

  Async<> Save(Secret secret);
  Async<std::optional<Secret>> Find(OrgId org, std::string name);
  // By name.
  Async<std::vector<Secret>> List(OrgId org, std::string after, size_t limit);
  // False if there was none.
  Async<bool> Remove(OrgId org, std::string name);
  Async<int64_t> Count(OrgId org);

 private:
  Database* database_;
};

}  // namespace store
}  // namespace space
