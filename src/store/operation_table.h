// Operations. They outlive their sandbox, and are stored as part of a store::Change.
#pragma once

#include "store/database.h"
#include "store/records.h"

namespace space::store {

class OperationTable {
 public:
  explicit OperationTable(Database* database) : database_(database) {}

  // Adds it, or changes it unless it has ended.
  static Statement Save(const Operation& operation);

  Async<std::optional<Operation>> Find(OrgId org, OperationId id);
  // Of every organisation, in the order that they were accepted.
  Async<std::vector<Operation>> Unfinished();
  // Of one sandbox, the last first.
  Async<std::vector<Operation>> Ended(OrgId org, SandboxId sandbox, size_t limit);
  Async<> Forget(Timestamp completed_before);

 private:
  Async<std::vector<Operation>> Select(std::string condition, std::vector<SqlValue> parameters);

  Database* database_;
};

}  // namespace space::store
