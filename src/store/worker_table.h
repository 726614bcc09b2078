// The workers of a cluster. A row is one worker's lease, and what it last said about itself.
//
// A worker whose lease has run out keeps its row, and all that it owns, until another revokes it.
// That deletes the row. An id is never reused, so anything whose owner has no row is free to take.
#pragma once

#include <optional>
#include <vector>

#include "base/shape.h"
#include "store/table_base.h"

namespace space::store {

struct WorkerPool {
  std::string name;
  std::string owner;  // Empty if its template is built in.
  Shape shape;
  int64_t floor = 0;
  int64_t target = 0;
  int64_t ready = 0;

  bool operator==(const WorkerPool&) const = default;
};

struct WorkerReport {
  std::string address;    // "ip:port"
  std::string machine;    // See Vmm::Machine.
  bool draining = false;  // It takes no new sandbox. Also true while it is starting.
  int64_t max_sandboxes = 0;
  int64_t max_memory_mib = 0;
  int64_t sandboxes = 0;  // Those that hold capacity.
  int64_t memory_mib = 0;
  int64_t queued = 0;
  int64_t owned = 0;  // Sandboxes in any state, volumes and builds. A drain ends at zero.
  std::string runtime;
  std::string runtime_version;
  std::string accelerator;
  std::vector<WorkerPool> pools;
  std::vector<std::string> cached;  // Templates' names, or their snapshots' ids.

  bool operator==(const WorkerReport&) const = default;
};

// Times are by the database's clock.
struct WorkerRow {
  std::string id;
  WorkerReport report;
  Timestamp changed_at;
  Duration remaining{};  // What is left of its lease. Negative once that has run out.
};

struct WorkerLease {
  std::string id;
  Duration remaining{};
  bool silent = false;  // It has missed several renewals, so it is probably dead.
};

// Which leases a worker may revoke: see cluster/lease_timer.h.
struct Overdue {
  Timestamp ended_before;
  Duration longest{};  // Only leases that were last renewed for at most this long.
};

// Where a sandbox could go.
struct Home {
  std::string id;
  std::string address;
  bool can_load = false;  // It can load the sandbox's saved memory.
  bool has_room = false;
};

// An SQL condition: the worker that `column` names is gone for good. That is true of '', too.
// `column` must have its table's name before it.
inline std::string WorkerIsGone(std::string_view column) {
  return StrCat("NOT EXISTS (SELECT 1 FROM workers WHERE workers.id = ", column, ')');
}

class WorkerTable : public TableBase {
 public:
  using TableBase::TableBase;

  // For an id that is new. It may be repeated until it has succeeded.
  Async<> Register(std::string id, WorkerReport report, Duration lease);
  // Extends the lease to at least `lease` from now. Returns the database's time, or nothing if the
  // lease has been revoked. Without a report, the previous report stays.
  Async<std::optional<Timestamp>> Renew(std::string id, Duration lease,
                                        std::optional<WorkerReport> report = {});
  // For a worker that runs no sandbox any more. Any that it owns is left with no owner.
  Async<> Leave(std::string id);
  // The same for workers that are overdue, whose ids it returns.
  Async<std::vector<std::string>> Revoke(Overdue overdue);

  // A report is stamped a moment before it is committed, so let `since` overlap the last call.
  Async<std::vector<WorkerRow>> ChangedSince(Timestamp since);
  Async<std::vector<WorkerRow>> All() { return ChangedSince({}); }
  Async<std::vector<WorkerLease>> Leases();
  // Picks a live worker that is not draining, other than `except`. It prefers one that is not
  // silent, then one that can load what `machine` saved, then one with capacity. Ties are broken at
  // random.
  Async<std::optional<Home>> FindHome(std::string machine, int64_t memory_mib, std::string except);
};

// One machine is a cluster of one worker, which owns all of its records.
inline constexpr std::string_view kOnlyWorker = "local";
// Makes it the owner of records that have none, as those of format 1 do. Call it at each start.
Async<> OwnEverything(db::Database* database);
// For records that move to a cluster, whose workers then take them over.
Async<> DisownEverything(db::Database* database);

}  // namespace space::store
