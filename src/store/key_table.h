// Organisations and their API keys. Only a key's hash is stored: a key is 256 random bits, so a
// slow hash would add nothing.
#pragma once

#include <map>
#include <optional>

#include "base/id.h"
#include "store/database.h"

namespace space::store {

class KeyTable {
 public:
  explicit KeyTable(Database* database, Duration memory = 1s)
      : database_(database), memory_(memory) {}

  // Makes the organisation if there is none, and replaces its key of that name.
  Async<> SetKey(std::string org_name, std::string key_name, std::string key);
  // A key that another process has replaced or removed may work for up to `memory` more.
  Async<std::optional<OrgId>> FindOwner(std::string key);
  Async<std::string> NameOf(OrgId org);
  Async<bool> HasOrg(std::string name);

 private:
  struct Known {
    OrgId owner;
    Deadline until;
  };

  Database* database_;
  Duration memory_;
  std::map<std::string, Known> known_;  // By hash. A key that is not valid is never remembered.
};

}  // namespace space::store
