#include "sandbox/state/registry.h"

#include "base/log.h"

namespace space::sandbox {
namespace {

constexpr Duration kCreationTimeout = 60s;
constexpr Duration kRetryPause = 2s;
constexpr Duration kLockTimeout = 30s;  // Behind a write whose outcome is unknown.
constexpr Duration kPollPause = 200ms;

std::string CodeOf(const Error& error) {
  if (error.kind == ErrorKind::kCapacity) return "capacity_unavailable";
  if (error.kind == ErrorKind::kNoSpace) return "no_space";
  for (const Reason each : {reason::kKeyUnavailable, reason::kSnapshotDamaged,
                            reason::kMemoryIncompatible, reason::kQuotaExceeded}) {
    if (error.Is(each)) return std::string(each.code);
  }
  return "operation_failed";
}

Operation Ended(Operation operation, const Result<>& outcome, SandboxState reached) {
  operation.state = outcome ? OperationState::kSucceeded : OperationState::kFailed;
  operation.completed_at = Now();
  operation.reached = reached;
  if (!outcome) {
    operation.error = outcome.error().message;
    operation.error_code = CodeOf(outcome.error());
  }
  return operation;
}

// The jobs that `event` ends: a delete request cancels queued jobs, and the release ends deletes.
std::vector<std::pair<JobPtr, Operation>> Overtaken(const Entry& entry, Event event) {
  std::vector<std::pair<JobPtr, Operation>> ended;
  for (const JobPtr& job : entry.jobs) {
    const bool deletes = job->kind() == OperationKind::kDelete;
    if (event != (deletes ? Event::kReleased : Event::kDeleteRequested)) continue;
    if (job->operation.completed_at || !job->operation.children.empty()) continue;
    ended.emplace_back(job, Ended(job->operation, Ok(), SandboxState::kDeleted));
    if (!deletes) ended.back().second.state = OperationState::kCanceled;
  }
  return ended;
}

}  // namespace

EntryPtr Registry::Enter(Sandbox sandbox) {
  const auto entry = std::make_shared<Entry>();
  entry->sandbox = std::move(sandbox);
  Index(entry, nullptr);
  return entry;
}

// Updates the indexes and the capacity. `old_base` is null for a new entry.
void Registry::Index(const EntryPtr& entry, const std::string* old_base) {
  const Sandbox& sandbox = entry->sandbox;
  const bool exists = sandbox.state != SandboxState::kDeleted && !entry->gone;
  const bool awake = exists && HoldsCapacity(sandbox.state);
  for (const auto& [index, belongs] : {std::pair(&entries_, exists),
                                       {&awake_, awake},
                                       {&with_volumes_, exists && !sandbox.spec.volumes.empty()}}) {
    if (belongs) {
      index->try_emplace(sandbox.id, entry);
    } else {
      index->erase(sandbox.id);
    }
  }
  if (exists) ++bases_[sandbox.base];
  if (old_base != nullptr && --bases_[*old_base] == 0) bases_.erase(*old_base);
  if (!awake) entry->capacity.reset();
  if (awake && !entry->capacity) entry->capacity = admission_->Hold(sandbox.spec.shape);
}

Async<std::vector<JobPtr>> Registry::Load() {
  CO_TRY_ASSIGN(std::vector<Sandbox> sandboxes, co_await sandboxes_.Inherit(owner_));
  for (Sandbox& sandbox : sandboxes) Enter(std::move(sandbox));
  CO_TRY_ASSIGN(std::vector<Operation> operations, co_await operations_.UnfinishedOn(owner_));
  std::vector<JobPtr> forks = Queue(std::move(operations));
  CO_TRY_ASSIGN(const std::vector<JobPtr> orphans, co_await OrphanedForks());
  forks.insert(forks.end(), orphans.begin(), orphans.end());
  co_return forks;
}

std::vector<JobPtr> Registry::Queue(std::vector<Operation> unfinished) {
  std::vector<JobPtr> forks;
  for (Operation& operation : unfinished) {
    const auto job = std::make_shared<Job>(Job{std::move(operation)});
    Track(job);
    if (!job->operation.children.empty()) {
      forks.push_back(job);
    } else if (const auto owner = entries_.find(job->operation.sandbox); owner != entries_.end()) {
      owner->second->jobs.push_back(job);
    }
  }
  return forks;
}

Result<EntryPtr> Registry::Find(const OrgId& org, const SandboxId& id) const {
  const auto found = entries_.find(id);
  if (found != entries_.end() && found->second->sandbox.org == org) return found->second;
  return MakeError(ErrorKind::kNotFound, "no sandbox ", id.str());
}

Async<EntryPtr> Registry::FindCreated(OrgId org, SandboxId id) {
  CO_TRY_ASSIGN(const EntryPtr entry, Find(org, id));
  const Deadline deadline = After(kCreationTimeout);
  while (entry->sandbox.state == SandboxState::kCreating &&
         co_await entry->changed.Wait(deadline)) {
  }
  co_return entry;
}

Async<EntryPtr> Registry::Add(Sandbox sandbox, Operation creation,
                              std::vector<db::Statement> guards) {
  sandbox.owner = owner_;
  const store::Change change{
      .created = {sandbox}, .operations = {creation}, .guards = std::move(guards)};
  const Guard<Registry> expected = Expect(change);
  // If the outcome is unknown and the row was stored after all, it shows up among the arrivals.
  if (const Result<> stored = co_await sandboxes_.Apply(&change); !stored) {
    const Error& error = stored.error();
    // A conflict with no reason comes from the primary key, not from a guard.
    if (error.kind != ErrorKind::kConflict || error.HasReason()) co_return error;
    co_return MakeError(ErrorKind::kUnavailable,
                        "another try of this request got there first; try again");
  }
  const EntryPtr entry = Enter(std::move(sandbox));
  Track(entry->jobs.emplace_back(std::make_shared<Job>(Job{std::move(creation)})));
  co_return entry;
}

Async<> Registry::Commit(EntryPtr entry, Step step) {
  const Semaphore::Permit lock = co_await entry->changing.Acquire(After(kLockTimeout));
  if (!lock)
    co_return MakeError(ErrorKind::kUnavailable, "the database does not answer; try again");
  if (entry->gone) co_return Moved();
  if (entry->sandbox.state == SandboxState::kDeleted)
    co_return MakeError(ErrorKind::kNotFound, "no sandbox ", entry->sandbox.id.str());
  const std::optional<SandboxState> state = Next(entry->sandbox.state, step.event);
  if (!state) co_return NotRunning(entry->sandbox);
  store::Change& change = step.more;
  Sandbox& next = change.sandbox.emplace(entry->sandbox);
  next.state = *state;
  next.updated_at = Now();
  NoteRun(entry->sandbox.state, step.ends ? &step.ends->operation : nullptr, &next);
  if (step.check) CO_TRY(step.check(next));
  if (step.edit) step.edit(next);
  if (change.policy) next.spec.network.policy = *change.policy;

  const auto overtaken = Overtaken(*entry, step.event);
  std::vector<std::pair<JobPtr, Operation>> ended = overtaken;
  if (step.ends) ended.emplace_back(step.ends, Ended(step.ends->operation, step.outcome, *state));
  for (const auto& [job, operation] : ended) {
    if (!job->is_own()) change.operations.push_back(operation);
  }
  if (step.begins) {
    if (entry->jobs.size() >= (step.event == Event::kDeleteRequested ? 2 : 1) * kMaxJobs)
      co_return MakeError(ErrorKind::kExhausted, "the sandbox has ", kMaxJobs,
                          " operations waiting");
    step.begins->operation.created_at = next.updated_at;  // Their order is the queue's.
    change.operations.push_back(step.begins->operation);
  }
  const Guard<Registry> expected = Expect(change);
  CO_TRY(co_await ApplyFenced(entry, &change));

  const std::string old_base = std::exchange(entry->sandbox, std::move(next)).base;
  Index(entry, &old_base);
  for (auto& [job, operation] : ended) job->operation = std::move(operation);
  for (const auto& [job, operation] : overtaken) {
    Conclude(job, job->kind() == OperationKind::kDelete ? Ok() : NotRunning(entry->sandbox));
    std::erase(entry->jobs, job);
  }
  if (step.begins) Track(entry->jobs.emplace_back(step.begins));
  for (Sandbox& child : change.created) Enter(std::move(child));
  if (step.then) step.then();
  if (entry->sandbox.owner != owner_) Forget(entry);
  entry->changed.NotifyAll();
  co_return Ok();
}

Async<> Registry::CommitWithRetry(EntryPtr entry, Step step) {
  for (;;) {
    Result<> stored = co_await Commit(entry, step);
    if (stored || entry->gone || stored.error().kind == ErrorKind::kConflict ||
        stored.error().kind == ErrorKind::kNotFound || stored.error().Is(reason::kQuotaExceeded))
      co_return stored;
    LogIfFailed(stored, "storing the state of ", entry->sandbox.id.str());
    co_await Sleep(kRetryPause);
  }
}

Task<> Registry::Persist() {
  for (Result<> flushed; !(flushed = co_await database_->Persist()); co_await Sleep(kRetryPause))
    LogIfFailed(flushed, "flushing the database");
}

JobPtr Registry::Enqueue(Entry* entry, OperationKind kind, bool first) {
  const auto job = std::make_shared<Job>();
  job->operation.kind = kind;
  entry->jobs.insert(first ? entry->jobs.begin() : entry->jobs.end(), job);
  entry->changed.NotifyAll();
  return job;
}

Task<> Registry::End(JobPtr job, Result<> outcome, SandboxState reached) {
  if (!job->is_own() && !job->operation.completed_at && !job->outcome) {
    store::Change change{.operations = {Ended(job->operation, outcome, reached)}};
    // Any worker may end a fork, as all see the same children and the parent may be deleted.
    if (job->operation.children.empty()) change.guards = Fence(job->operation.sandbox);
    for (Result<> stored; !(stored = co_await sandboxes_.Apply(&change));
         co_await Sleep(kRetryPause)) {
      if (stored.error().Is(store::kFenced)) {
        outcome = Moved();
        break;
      }
      LogIfFailed(stored, "storing the end of ", job->operation.id.str());
    }
  }
  Conclude(job, std::move(outcome));
}

void Registry::Conclude(const JobPtr& job, Result<> outcome) {
  if (!job->outcome) job->outcome = std::move(outcome);
  job->reservation.reset();
  unfinished_.erase(job->operation.id);
  job->ended.NotifyAll();
}

Async<std::optional<Operation>> Registry::FindOperation(OrgId org, OperationId id,
                                                        Deadline deadline) {
  if (const auto found = unfinished_.find(id);
      found != unfinished_.end() && found->second->operation.org == org) {
    const JobPtr job = found->second;
    while (!job->outcome && !Passed(deadline)) co_await job->ended.Wait(deadline);
    if (!job->outcome) {
      const Operation& so_far = job->operation;
      co_return Operation{.id = id,
                          .org = org,
                          .sandbox = so_far.sandbox,
                          .kind = so_far.kind,
                          .created_at = so_far.created_at};
    }
    if (job->operation.completed_at) co_return job->operation;
  }
  // In a cluster, it may be under way on another worker.
  for (;; co_await Sleep(kPollPause)) {
    CO_TRY_ASSIGN(std::optional<Operation> stored, co_await operations_.Find(org, id));
    if (!stored || stored->completed_at || Passed(deadline)) co_return stored;
  }
}

}  // namespace space::sandbox
