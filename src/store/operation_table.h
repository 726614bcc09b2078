// Operations. They outlive their sandbox, and are stored as part of a store::Change.
#pragma once

#include "db/database.h"
#include "model/records.h"

namespace space::store {

class OperationTable {
 public:
  explicit OperationTable(db::Database* database) : database_(database) {}

  // Adds it, or changes it unless it has ended.
  static db::Statement Save(const Operation& operation);

  Async<std::optional<Operation>> Find(OrgId org, OperationId id);
  // In the order of acceptance, for the sandboxes of one worker, one sandbox, and deleted ones.
  Async<std::vector<Operation>> UnfinishedOn(std::string worker);
  Async<std::vector<Operation>> UnfinishedOf(SandboxId sandbox);
  Async<std::vector<Operation>> UnfinishedOfDeleted();
  // One sandbox's finished operations, newest first.
  Async<std::vector<Operation>> Ended(OrgId org, SandboxId sandbox, size_t limit);
  Async<> Forget(Timestamp completed_before);

 private:
  db::Database* database_;
};

}  // namespace space::store
