// Organisations and their API keys. Only a key's hash is stored: a key is 256 random bits, so a
// slow hash would add nothing.
#pragma once

#include <optional>

#include "base/id.h"
#include "store/database.h"

namespace space::store {

class KeyTable {
 public:
  explicit KeyTable(Database* database) : database_(database) {}

  // Makes the organisation if there is none, and replaces its key of that name.
  Async<> SetKey(std::string org_name, std::string key_name, std::string key);
  Async<std::optional<OrgId>> FindOwner(std::string key);
  Async<std::string> NameOf(OrgId org);
  Async<bool> HasOrg(std::string name);

 private:
  Database* database_;
};

}  // namespace space::store
