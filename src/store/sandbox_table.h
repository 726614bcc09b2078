// Sandboxes.
#pragma once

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
  bool reversed = false;  // Oldest first, and those after `before`.
  bool hidden = false;    // Only the hidden ones, in place of all the others.
};

// Stored together or not at all.
struct Change {
  // Only its state, settings and snapshot can change. One that has reached kDeleted is removed,
  // with its sessions and checkpoints.
  std::optional<Sandbox> sandbox;
  std::optional<policy::Document> policy;  // Of that sandbox.
  std::vector<Sandbox> created;
  std::vector<Operation> operations;  // New or changed.
  std::optional<Checkpoint> checkpoint;
  std::optional<SavedTemplate> saved_template;  // It replaces any other of its name.
};

class SandboxTable {
 public:
  explicit SandboxTable(Database* database) : database_(database) {}

  Async<> Apply(const Change* change);
  // Of every organisation.
  Async<std::vector<Sandbox>> All();
  // Newest first, and without their environments and policies.
  Async<std::vector<Sandbox>> List(OrgId org, SandboxQuery query);

 private:
  Database* database_;
};

}  // namespace space::store
