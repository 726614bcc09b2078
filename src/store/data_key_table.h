// Each organisation's data key, which is here only as its own key has wrapped it.
#pragma once

#include "base/id.h"
#include "db/database.h"

namespace space::store {

struct WrappedKey {
  std::string text;
  Timestamp updated_at;
};

class DataKeyTable {
 public:
  explicit DataKeyTable(db::Database* database) : database_(database) {}

  // It survives a power cut: without it, no snapshot can be read.
  Async<> Save(OrgId org, WrappedKey key);
  // The same, unless the organisation has one.
  Async<> Add(OrgId org, WrappedKey key);
  Async<std::optional<WrappedKey>> Find(OrgId org);
  // Only these can have stored anything.
  Async<std::vector<OrgId>> Owners();

 private:
  db::Database* database_;
};

}  // namespace space::store
