// Sandboxes and their operations. A change of state and the operation that it starts or ends are
// stored together or not at all.
#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <vector>

#include "store/database.h"
#include "store/records.h"

namespace space::store {

struct LabelFilter {
  std::string name;
  std::optional<std::string> value;  // Any, if there is none.
};

struct SandboxQuery {
  std::vector<LabelFilter> labels;  // All must match.
  std::optional<SandboxState> state;
  std::string before;  // An id, or empty to start at the newest.
  size_t limit = 100;
};

// Ends the sandbox's running operations of one kind.
struct Outcome {
  OperationKind kind = OperationKind::kCreate;
  OperationState state = OperationState::kSucceeded;
};

boost::json::object MetadataToJson(const Metadata& metadata);

class SandboxTable {
 public:
  explicit SandboxTable(Database* database) : database_(database) {}

  Async<> Insert(Sandbox sandbox, Operation creation);
  // A sandbox that has reached kDeleted is removed, with its sessions.
  Async<> Update(Sandbox sandbox, std::optional<Outcome> ended, std::optional<Operation> started);
  Async<> SetPolicy(SandboxId id, policy::Document document, Operation update);
  // Of every organisation.
  Async<std::vector<Sandbox>> All();
  // Newest first, and without their environments and policies.
  Async<std::vector<Sandbox>> List(OrgId org, SandboxQuery query);

  Async<std::optional<Operation>> FindOperation(OrgId org, OperationId id);
  Async<> ForgetOperations(Timestamp completed_before);

 private:
  Database* database_;
};

}  // namespace space::store
