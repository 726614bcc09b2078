#pragma once

#include <optional>
#include <vector>

#include "model/records.h"
#include "store/table_base.h"

namespace space::store {

class SessionTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Adds it, or changes its expiry and whether it is revoked.
  Async<> Save(Session session);
  // In any organisation: the caller checks whose it is.
  Async<std::optional<Session>> Find(std::string id);
  // In the order of their ids.
  Async<std::vector<Session>> List(SandboxId sandbox, std::string after, size_t limit);
  // Only sessions of the sandboxes that `owner` has.
  Async<std::vector<Session>> Expired(Timestamp now, size_t limit, std::string owner = "");
  Async<> Remove(std::string id, std::vector<db::Statement> guards = {});
};

}  // namespace space::store
