#include "worker/handover.h"

#include "base/jitter.h"
#include "base/log.h"

namespace space::worker {
namespace {

using enum SandboxState;

constexpr Duration kLookAgain = 1s;
constexpr Duration kTidyInterval = 1min;
constexpr size_t kStraysAtOnce = 100;
// Requests wait while their sandbox moves, so move no more at once than the runtime can save.
constexpr size_t kVmsAtOnce = 2;
constexpr size_t kRecordsAtOnce = 2;

}  // namespace

Handover::Handover(const Executor& executor, db::Database* database, sandbox::Sandboxes* sandboxes,
                   const cluster::Lease* lease, OtherWorkers* others)
    : registry_(&sandboxes->registry()),
      supervisor_(&sandboxes->supervisor()),
      lease_(lease),
      others_(others),
      workers_(database),
      rows_(database),
      singleton_jobs_(database),
      tasks_(executor) {}

void Handover::Start() {
  tasks_.Spawn(KeepReceiving());
  tasks_.Spawn(KeepTakingOver());
}

bool Handover::HasCapacity(uint64_t memory_mib) const {
  return lease_->held() && !draining() && registry_->admission().HasCapacity(memory_mib);
}

bool Handover::Serves(const SandboxId& id) const {
  const auto found = registry_->entries().find(id);
  return found != registry_->entries().end() && lease_->held() && !found->second->moving;
}

void Handover::NoteRequest(const SandboxId& id) {
  const auto found = registry_->entries().find(id);
  if (found == registry_->entries().end() || !lease_->held()) return;
  sandbox::Entry& entry = *found->second;
  const Sandbox& sandbox = entry.sandbox;
  if (!entry.moving && sandbox::IsAsleep(sandbox.state) && !sandbox::HasLocalDisk(sandbox) &&
      !sandbox.spec.hidden && entry.jobs.empty() && Passed(entry.stays_until) &&
      !supervisor_->CanWake(sandbox)) {
    entry.moving = true;
    entry.changed.NotifyAll();
  }
}

void Handover::Drain() {
  if (std::exchange(supervisor_->draining, true)) return;
  LogInfo("draining ", registry_->entries().size(), " sandboxes");
  for (const bool with_vm : {true, false}) tasks_.Spawn(SendAway(with_vm));
}

Task<> Handover::SendAway(bool with_vm) {
  Semaphore slots(with_vm ? kVmsAtOnce : kRecordsAtOnce);
  const auto can_go = [&](const sandbox::Entry& entry) {
    const bool is_local = sandbox::HasLocalDisk(entry.sandbox);
    return (with_vm ? is_local : !is_local && !sandbox::HoldsCapacity(entry.sandbox.state)) &&
           !entry.moving && !entry.gone && !entry.sandbox.spec.hidden && entry.jobs.empty() &&
           Passed(entry.stays_until) && lease_->held();
  };
  for (;; co_await Sleep(100ms)) {
    for (const auto& [id, entry] : sandbox::Registry::Entries(registry_->entries())) {
      if (!can_go(*entry)) continue;
      Semaphore::Permit slot = co_await slots.Acquire(kNever);
      if (!can_go(*entry)) continue;
      entry->moving = true;
      entry->changed.NotifyAll();
      tasks_.Spawn(AwaitMove(entry, std::move(slot)));
    }
  }
}

Task<> Handover::AwaitMove(sandbox::EntryPtr entry, Semaphore::Permit slot) {
  while (entry->moving && !entry->gone && entry->sandbox.state != kDeleted)
    co_await entry->changed.Wait(kNever);
  // If the sandbox could not be saved, let it run for a while before the next try.
  entry->stays_until = After(sandbox::kShortestStay);
  slot.reset();
}

void Handover::Look() {
  look_at_ = {};
  called_.NotifyAll();
}

Task<> Handover::KeepReceiving() {
  for (;;) {
    while (!Passed(look_at_)) co_await called_.Wait(look_at_);
    look_at_ = After(Jittered(3 * lease_->lease_timer().interval()));
    if (!lease_->held() || !co_await ReceiveAll()) look_at_ = std::min(look_at_, After(kLookAgain));
  }
}

Async<> Handover::ReceiveAll() {
  CO_TRY_ASSIGN(const auto arrivals, co_await registry_->Arrivals());
  Result<> outcome = Ok();
  for (const auto& [org, id] : arrivals) {
    if (!lease_->held()) co_return MakeError(ErrorKind::kUnavailable, "the lease has run out");
    const Result<sandbox::Registry::Arrival> arrival = co_await registry_->Receive(org, id);
    if (arrival && !arrival->entry) continue;
    if (arrival && !draining()) arrival->entry->stays_until = After(sandbox::kShortestStay);
    // One whose record cannot be read must not keep out the rest.
    Result<> received = arrival ? co_await supervisor_->Receive(*arrival) : arrival.error();
    LogIfFailed(received, "receiving ", id.str());
    if (received) ++arrivals_;
    if (!received) outcome = std::move(received);
  }
  co_return outcome;
}

Task<> Handover::KeepTakingOver() {
  const Duration every = lease_->lease_timer().interval();
  for (Deadline tidy_at;; co_await Sleep(Jittered(every))) {
    if (!lease_->held() || !co_await singleton_jobs_.IsMine("takeover", every / 2)) continue;
    if (Passed(tidy_at)) {
      tidy_at = After(kTidyInterval);
      if (co_await singleton_jobs_.IsMine("takeover-leftovers", kTidyInterval / 2))
        LogIfFailed(co_await TidyUp(), "looking for what lost workers have left");
    }
    LogIfFailed(co_await TakeOver(), "taking over from lost workers");
  }
}

Async<> Handover::TakeOver() {
  if (const std::optional<store::Overdue> overdue = lease_->lease_timer().Revocable()) {
    CO_TRY_ASSIGN(const std::vector<std::string> revoked, co_await workers_.Revoke(*overdue));
    for (const std::string& id : revoked) LogWarning("revoked the lease of ", id);
    revocations_ += revoked.size();
  }
  for (bool more = true; more;) {
    CO_TRY_ASSIGN(const std::vector<store::Stray> strays, co_await rows_.Strays(kStraysAtOnce));
    more = strays.size() == kStraysAtOnce;
    std::map<std::string, store::Home> homes;
    for (const store::Stray& stray : strays) {
      CO_TRY_ASSIGN(const std::optional<store::Home> home,
                    co_await workers_.FindHome(stray.machine, stray.memory_mib, ""));
      if (!home) co_return Ok();
      CO_TRY_ASSIGN(const bool assigned, co_await rows_.Assign(stray.id, home->id));
      if (assigned) homes[home->id] = *home;
    }
    for (const auto& [id, home] : homes)
      id == lease_->id() ? Look() : tasks_.Spawn(others_->Tell(home));
  }
  co_return Ok();
}

Async<> Handover::TidyUp() {
  CO_TRY(co_await rows_.DisownFromGone());
  CO_TRY_ASSIGN(const std::vector<sandbox::JobPtr> forks, co_await registry_->OrphanedForks());
  for (const sandbox::JobPtr& fork : forks) supervisor_->Finish(fork);
  co_return Ok();
}

}  // namespace space::worker
