// Sandboxes. SandboxColumns, in sandbox_table.cc, says which column stores each member.
#pragma once

#include <optional>
#include <vector>

#include "db/database.h"
#include "model/records.h"

namespace space::store {

struct LabelFilter {
  std::string name;
  std::optional<std::string> value;  // If unset, any value matches.
};

struct SandboxQuery {
  std::vector<LabelFilter> labels;  // All must match.
  std::optional<SandboxState> state;
  std::string before;  // An id, or empty to start at the newest.
  size_t limit = 100;
  bool reversed = false;    // Oldest first, and those after `before`.
  bool or_stopped = false;  // Stopped sandboxes match `state` too.
  std::string name;         // If empty, any name matches.
  std::string id_part;      // The start or the end of an id. If empty, any id matches.
  std::string forked_from;  // The parent's id. If empty, any sandbox matches.
};

// The reason of the kConflict that a worker gets if a sandbox's owner or revision has changed.
inline constexpr Reason kFenced{"fenced"};

// Stored together or not at all.
struct Change {
  // Only its db::kMutable columns are written. A sandbox in the state kDeleted is removed, with its
  // sessions and checkpoints.
  std::optional<Sandbox> sandbox;
  std::optional<policy::Document> policy;  // A new policy for that sandbox.
  std::vector<Sandbox> created;
  std::vector<Operation> operations;  // New or changed.
  std::optional<Checkpoint> checkpoint;
  std::optional<SavedTemplate> saved_template;  // It replaces any other of its name.
  std::vector<db::Statement> guards;            // These run first.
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
  // Newest first. It omits hidden sandboxes, and environments, images, policies and consoles.
  Async<std::vector<Sandbox>> List(OrgId org, SandboxQuery query);
  // Finds it whichever worker owns it.
  Async<std::optional<Sandbox>> Find(OrgId org, SandboxId id);

  // ---- In a cluster ----

  // A guard that `owner` owns the sandbox. It locks the row, so that holds until the commit.
  static db::Statement Fence(const SandboxId& id, std::string owner);
  // A worker's sandboxes, for its new process. No write of an earlier process can commit
  // afterwards.
  Async<std::vector<Sandbox>> Inherit(std::string owner);
  Async<std::vector<std::pair<OrgId, SandboxId>>> OwnedBy(std::string owner);
  // Settles a write after `before` whose outcome is unknown: if it has not committed, it never
  // will. The revision returned is one higher only if it committed. Empty if the sandbox is
  // deleted.
  Async<std::optional<Ownership>> Resolve(SandboxId id, Ownership before);

  Async<std::vector<Stray>> Strays(size_t limit);
  // False if it has an owner by now.
  Async<bool> Assign(SandboxId id, std::string owner);
  // Disowns sandboxes that were assigned to a worker just as it left. It scans the whole table.
  Async<> DisownFromGone();

 private:
  db::Database* database_;
};

}  // namespace space::store
