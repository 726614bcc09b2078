// All sandboxes and their unfinished operations. What is in memory changes only here, and only once
// it is stored.
#pragma once

#include <map>
#include <set>

#include "sandbox/entry.h"
#include "sandbox/lifecycle.h"
#include "store/operation_table.h"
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

  Registry(store::Database* database, Admission* admission)
      : database_(database), sandboxes_(database), operations_(database), admission_(admission) {}

  // Once, first. Returns the forks whose children were still starting: they are in no queue.
  Async<std::vector<JobPtr>> Load();

  using Entries = std::map<SandboxId, EntryPtr>;
  const Entries& entries() const { return entries_; }
  // These are kept up to date, so that nothing has to walk all sandboxes.
  const Entries& awake() const { return awake_; }  // They hold capacity.
  const Entries& with_volumes() const { return with_volumes_; }
  std::set<std::string> Bases() const;

  Result<EntryPtr> Find(const OrgId& org, const SandboxId& id) const;
  Async<std::vector<Sandbox>> List(OrgId org, store::SandboxQuery query) {
    return sandboxes_.List(std::move(org), std::move(query));
  }

  Admission& admission() const { return *admission_; }

  Async<EntryPtr> Add(Sandbox sandbox, Operation creation);
  // A step that its state does not allow is kConflict. Sandboxes that it creates get entries.
  Async<> Commit(EntryPtr entry, Step step);
  // For what has happened to a VM, and cannot be refused: it waits out a database that fails.
  Async<> Insist(EntryPtr entry, Step step);
  // All that is stored so far survives a power cut.
  Task<> Persist();

  // Adds a job of the server's own. It can be `first` only before the sandbox has a driver.
  static JobPtr Enqueue(Entry* entry, OperationKind kind, bool first = false);
  // Stores the outcome, unless a step has, and tells those who wait.
  Task<> End(JobPtr job, Result<> outcome, SandboxState reached);

  // Waits until the deadline for it to end.
  Async<std::optional<Operation>> FindOperation(OrgId org, OperationId id, Deadline deadline = {});
  Async<std::vector<Operation>> History(OrgId org, SandboxId sandbox, size_t limit) {
    return operations_.Ended(std::move(org), std::move(sandbox), limit);
  }
  Async<> ForgetOldOperations();

 private:
  EntryPtr Enter(Sandbox sandbox);
  void Index(const EntryPtr& entry, const std::string* old_base);
  void Track(const JobPtr& job) { unfinished_[job->operation.id] = job; }
  void Conclude(const JobPtr& job, Result<> outcome);

  store::Database* database_;
  store::SandboxTable sandboxes_;
  store::OperationTable operations_;
  Admission* admission_;
  Entries entries_;
  Entries awake_;
  Entries with_volumes_;
  std::map<std::string, size_t> bases_;  // How many sandboxes stand on each template.
  std::map<OperationId, JobPtr> unfinished_;
};

}  // namespace space::sandbox
