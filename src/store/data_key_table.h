// Each organisation's data key. It is stored only wrapped, by the organisation's own key.
#pragma once

#include "base/id.h"
#include "store/table_base.h"

namespace space::store {

struct WrappedKey {
  std::string text;
  Timestamp updated_at;
};

class DataKeyTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Flushed before it returns, because no snapshot can be read without the key.
  Async<> Save(OrgId org, WrappedKey key);
  // The same, unless the organisation has one.
  Async<> Add(OrgId org, WrappedKey key);
  Async<std::optional<WrappedKey>> Find(OrgId org);
  // The organisations that have a key. No other can have stored a snapshot.
  Async<std::vector<OrgId>> Owners();
};

}  // namespace space::store
