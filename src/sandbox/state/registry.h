// One worker's sandboxes and their unfinished operations. A record in memory changes only here, and
// only after the change is stored.
//
// The database refuses writes to another worker's sandbox. One machine is a cluster of one worker.
// If it is unknown whether a write was committed, the write waits until that is known.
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
  std::function<void(Sandbox&)> edit;  // Gets the sandbox in its next state. It cannot refuse.
  std::function<Result<>(const Sandbox&)> check;  // Runs just before `edit`, and may refuse.
  JobPtr begins;                                  // Added to the sandbox's queue.
  JobPtr ends;                                    // Stored as having ended with `outcome`.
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
  // Call at start-up. Returns the forks whose children were still starting, which are in no queue.
  Async<std::vector<JobPtr>> Load();

  using Entries = std::map<SandboxId, EntryPtr>;
  const Entries& entries() const { return entries_; }
  // Indexes, so that no caller has to walk all sandboxes.
  const Entries& awake() const { return awake_; }  // The sandboxes that hold capacity.
  const Entries& with_volumes() const { return with_volumes_; }
  const std::map<std::string, size_t>& bases() const { return bases_; }

  Result<EntryPtr> Find(const OrgId& org, const SandboxId& id) const;
  // Like Find, but first waits a while for a sandbox that is still being created.
  Async<EntryPtr> FindCreated(OrgId org, SandboxId id);

  Admission& admission() const { return *admission_; }
  store::QuotaTable& quotas() { return quotas_; }

  Async<EntryPtr> Add(Sandbox sandbox, Operation creation, std::vector<db::Statement> guards = {});
  // kConflict if the sandbox's state does not allow the step. Sandboxes that the step creates get
  // entries. If the step changes the owner, the entry becomes `gone`.
  Async<> Commit(EntryPtr entry, Step step);
  // Retries while the database fails. Use it to record what has already happened to a VM.
  Async<> CommitWithRetry(EntryPtr entry, Step step);
  // Returns once all that is stored so far would survive a power cut.
  Task<> Persist();

  // Queues a job that has no stored operation. Use `first` only before Supervisor::Start.
  static JobPtr Enqueue(Entry* entry, OperationKind kind, bool first = false);
  // Stores the job's outcome, unless a step already has, and wakes its waiters.
  Task<> End(JobPtr job, Result<> outcome, SandboxState reached);

  // Waits until the deadline for the operation to end.
  Async<std::optional<Operation>> FindOperation(OrgId org, OperationId id, Deadline deadline = {});

  // ---- Ownership ----

  // Guards that make another table's write fail unless this worker still owns the sandbox.
  std::vector<db::Statement> Fence(const SandboxId& id) const;
  // Reads the sandbox's row, whichever worker owns it.
  Async<std::optional<Sandbox>> Read(OrgId org, SandboxId id) {
    return sandboxes_.Find(std::move(org), std::move(id));
  }
  // The sandboxes that the database assigns to this worker, but that have no entry yet.
  Async<std::vector<std::pair<OrgId, SandboxId>>> Arrivals();
  struct Arrival {
    EntryPtr entry;             // Marked as `moving`. Null if there was no arrival after all.
    std::vector<JobPtr> forks;  // As for Load.
  };
  // Makes the entry for an arrival. Call it once at a time.
  Async<Arrival> Receive(OrgId org, SandboxId id);
  // Drops the sandbox from memory only. Its jobs' waiters are told that it has moved.
  void Forget(const EntryPtr& entry);
  // Forks whose parent is deleted, and which may have lost the worker that was to end them.
  Async<std::vector<JobPtr>> OrphanedForks();

 private:
  std::vector<JobPtr> Queue(std::vector<Operation> unfinished);
  // While the result is held, Receive ignores the sandboxes that `change` creates.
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
  std::map<std::string, size_t> bases_;  // How many sandboxes depend on each booted snapshot.
  std::map<OperationId, JobPtr> unfinished_;
  std::multiset<SandboxId> expected_;
};

}  // namespace space::sandbox
