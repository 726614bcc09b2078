// Sandboxes.
#pragma once

#include <optional>
#include <vector>

#include "db/database.h"
#include "model/records.h"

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
  bool reversed = false;    // Oldest first, and those after `before`.
  bool or_stopped = false;  // Widens `state`.
};

// Of the kConflict that a worker gets for a sandbox which is not as the worker last knew it.
inline constexpr std::string_view kFenced = "fenced";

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
  std::vector<db::Statement> guards;            // They come first.
  // If set, `sandbox` must be this worker's, and stored with the revision before its own.
  std::string writer;
};

struct Ownership {
  std::string owner;
  int64_t revision = 0;
};

// A sandbox that has no owner.
struct Stray {
  SandboxId id;
  std::string machine;
  int64_t memory_mib = 0;
};

class SandboxTable {
 public:
  explicit SandboxTable(db::Database* database) : database_(database) {}

  Async<> Apply(const Change* change);
  // Of every organisation.
  Async<std::vector<Sandbox>> All();
  // Newest first, and without their environments, images and policies. None that is hidden.
  Async<std::vector<Sandbox>> List(OrgId org, SandboxQuery query);
  // Whoever owns it.
  Async<std::optional<Sandbox>> Find(OrgId org, SandboxId id);

  // ---- In a cluster ----

  // Makes it a condition of a transaction, until that ends, that `owner` has the sandbox.
  static db::Statement Fence(const SandboxId& id, std::string owner);
  // All that a worker has, for a new process. No write of an earlier one can commit after this.
  Async<std::vector<Sandbox>> Inherit(std::string owner);
  Async<std::vector<std::pair<OrgId, SandboxId>>> OwnedBy(std::string owner);
  // For a write that was to follow `before`, and whose outcome is unknown: if it has not committed,
  // it never will. Only if it has can the revision be one more. Nothing if the sandbox is deleted.
  Async<std::optional<Ownership>> Resolve(SandboxId id, Ownership before);

  Async<std::vector<Stray>> Strays(size_t limit);
  // False if it has an owner by now.
  Async<bool> Assign(SandboxId id, std::string owner);
  // Makes strays of the sandboxes that were given to a worker just as it went. It reads all rows.
  Async<> DisownFromGone();

 private:
  db::Database* database_;
};

}  // namespace space::store
