#pragma once

#include <optional>
#include <vector>

#include "db/database.h"
#include "model/records.h"

namespace space::store {

class SessionTable {
 public:
  explicit SessionTable(db::Database* database) : database_(database) {}

  // Adds it, or changes its expiry and whether it is revoked.
  Async<> Save(Session session);
  // In any organisation: the caller checks whose it is.
  Async<std::optional<Session>> Find(std::string id);
  // In the order of their ids.
  Async<std::vector<Session>> List(SandboxId sandbox, std::string after, size_t limit);
  // Only sessions of the sandboxes that `owner` has.
  Async<std::vector<Session>> Expired(Timestamp now, size_t limit, std::string owner = "");
  Async<> Remove(std::string id, std::vector<db::Statement> guards = {});

 private:
  db::Database* database_;
};

}  // namespace space::store
