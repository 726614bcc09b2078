// All sandboxes and their unfinished operations. What is in memory changes only here, and only once
// it is stored.
//
// It holds one worker's sandboxes, and the database refuses a write about any other. One machine is
// its own only worker. A write that may or may not have been committed waits until that is known.
#pragma once

#include <map>
#include <set>

#include "sandbox/state/entry.h"
#include "sandbox/state/state_machine.h"
#include "store/operation_table.h"
#include "store/quota_table.h"
#include "store/sandbox_table.h"

namespace space::sandbox {

// One transaction about one sandbox.
struct Step {
  Event event = Event::kUpdated;
  // Gets the sandbox in its next state. It may refuse.
  std::function<Result<>(Sandbox&)> edit;
  JobPtr begins;  // It joins the queue.
  JobPtr ends;    // It is stored as having ended with `outcome`.
  Result<> outcome;
  store::Change more;
  std::function<void()> then;  // Called once it is stored, before any other task runs.
};

class Registry {
 public:
  static constexpr size_t kMaxJobs = 64;

  Registry(db::Database* database, Admission* admission, std::string owner)
      : database_(database),
        sandboxes_(database),
        operations_(database),
        admission_(admission),
        owner_(std::move(owner)) {}

  const std::string& owner() const { return owner_; }  // This worker's id.
  // At start-up. Returns the forks whose children were still starting, as they are in no queue.
  Async<std::vector<JobPtr>> Load();

  using Entries = std::map<SandboxId, EntryPtr>;
  const Entries& entries() const { return entries_; }
  // These are kept up to date, so that nothing has to walk all sandboxes.
  const Entries& awake() const { return awake_; }  // They hold capacity.
  const Entries& with_volumes() const { return with_volumes_; }
  std::set<std::string> Bases() const;

  Result<EntryPtr> Find(const OrgId& org, const SandboxId& id) const;
  // The same, but it first waits a while for one that is being created.
  Async<EntryPtr> FindCreated(OrgId org, SandboxId id);
  Async<std::vector<Sandbox>> List(OrgId org, store::SandboxQuery query) {
    return sandboxes_.List(std::move(org), std::move(query));
  }

  Admission& admission() const { return *admission_; }
  store::QuotaTable& quotas() { return quotas_; }

  Async<EntryPtr> Add(Sandbox sandbox, Operation creation, std::vector<db::Statement> guards = {});
  // A step that its state does not allow is kConflict. Sandboxes that it creates get entries. One
  // that it gives another owner is gone.
  Async<> Commit(EntryPtr entry, Step step);
  // For what has happened to a VM, and cannot be refused: it waits out a database that fails.
  Async<> CommitWithRetry(EntryPtr entry, Step step);
  // All that is stored so far survives a power cut.
  Task<> Persist();

  // Adds a job of the server's own. It can be `first` only before the sandbox has a supervisor.
  static JobPtr Enqueue(Entry* entry, OperationKind kind, bool first = false);
  // Stores the outcome, unless a step has, and tells those who wait.
  Task<> End(JobPtr job, Result<> outcome, SandboxState reached);

  // Waits until the deadline for it to end.
  Async<std::optional<Operation>> FindOperation(OrgId org, OperationId id, Deadline deadline = {});
  Async<std::vector<Operation>> History(OrgId org, SandboxId sandbox, size_t limit) {
    return operations_.Ended(std::move(org), std::move(sandbox), limit);
  }
  Async<> ForgetOldOperations();

  // ---- Ownership ----

  // Guards for any other write about the sandbox.
  std::vector<db::Statement> Fence(const SandboxId& id) const;
  // From its row, whoever owns it.
  Async<std::optional<Sandbox>> Read(OrgId org, SandboxId id) {
    return sandboxes_.Find(std::move(org), std::move(id));
  }
  // Those that are this worker's in the database, and have no entry.
  Async<std::vector<std::pair<OrgId, SandboxId>>> Arrivals();
  struct Arrival {
    EntryPtr entry;             // It is `moving`. Null if it is not an arrival after all.
    std::vector<JobPtr> forks;  // As for Load.
  };
  // One at a time.
  Async<Arrival> Receive(OrgId org, SandboxId id);
  // Drops it from memory alone. Those who wait for its jobs are told that it has moved.
  void Forget(const EntryPtr& entry);
  // Forks whose parent is deleted, and which may have lost the worker that was to end them.
  Async<std::vector<JobPtr>> OrphanedForks();

 private:
  std::vector<JobPtr> Queue(std::vector<Operation> unfinished);
  // Until the result is dropped, the sandboxes that it creates are not taken for arrivals.
  Guard<Registry> Expect(const store::Change& change);
  Async<> ApplyFenced(EntryPtr entry, store::Change* change);
  EntryPtr Enter(Sandbox sandbox);
  void Index(const EntryPtr& entry, const std::string* old_base);
  void Track(const JobPtr& job) { unfinished_[job->operation.id] = job; }
  void Conclude(const JobPtr& job, Result<> outcome);

  db::Database* database_;
  store::SandboxTable sandboxes_;
  store::OperationTable operations_;
  store::QuotaTable quotas_{database_};
  Admission* admission_;
  std::string owner_;
  Entries entries_;
  Entries awake_;
  Entries with_volumes_;
  std::map<std::string, size_t> bases_;  // How many sandboxes stand on each template.
  std::map<OperationId, JobPtr> unfinished_;
  std::multiset<SandboxId> expected_;
};

}  // namespace space::sandbox
