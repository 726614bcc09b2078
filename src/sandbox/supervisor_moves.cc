// The part of Supervisor that moves a sandbox between the workers of a cluster.
#include "base/log.h"
#include "base/machine_name.h"
#include "sandbox/supervisor.h"

namespace space::sandbox {

using enum SandboxState;

Async<> Supervisor::Receive(Registry::Arrival arrival) {
  const EntryPtr entry = arrival.entry;
  Result<> noted = Ok();
  if (entry->sandbox.spec.hidden) {
    // A builder is of no use here: its build was in the memory of the lost worker.
    noted = co_await registry_->Commit(entry, {Event::kDeleteRequested});
  } else if (HasLocalDisk(entry->sandbox)) {
    const bool has_volume = HasWritableVolume(entry->sandbox);
    noted = co_await NoteLoss(
        entry, Loss::kWorkerLost,
        {.how =
             StrCat("its worker was lost",
                    has_volume ? ", and its volumes went back to their last stored state" : "")});
  }
  for (const JobPtr& fork : arrival.forks) Finish(fork);
  if (!noted) {
    registry_->Forget(entry);
    co_return noted;
  }
  entry->moving = false;
  Start(entry);
  co_return Ok();
}

// New requests wait meanwhile. If a job arrives, this returns with the sandbox still `moving`.
Task<> Supervisor::Leave(EntryPtr entry) {
  constexpr Duration kQuietTimeout = 5s;  // The wait for requests that the move would cut off.
  const Sandbox& sandbox = entry->sandbox;
  const auto is_free = [&] {
    return entry->jobs.empty() && sandbox.state != kDeleting && !entry->gone;
  };
  if (HasLocalDisk(sandbox) && draining) {
    for (const Deadline limit = After(kQuietTimeout);
         entry->users > 0 && is_free() && !Passed(limit);)
      co_await entry->changed.Wait(After(20ms));
    if (!is_free()) co_return;
    co_await SuspendBecause(entry, "its worker was draining", true);
    if (!is_free()) co_return;
  }
  if (!HasLocalDisk(sandbox)) co_await HandOver(entry);
  entry->moving = false;
  entry->changed.NotifyAll();
}

bool Supervisor::CanWake(const Sandbox& sandbox) const {
  return CanLoadMemory(runtime_->info().machine, sandbox.machine) && !draining &&
         registry_->admission().HasCapacity(sandbox.spec.shape.memory_mib);
}

// Gives away a sandbox with no VM and no job, if another worker suits it better or this one is
// draining. If no worker can take it, it is left with no owner until one can.
Task<> Supervisor::HandOver(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  const Result<std::optional<store::Home>> found =
      co_await cluster_->FindHome(sandbox.machine, sandbox.spec.shape.memory_mib);
  entry->stays_until = After(kShortestStay);
  if (!found) co_return;
  const store::Home home = found->value_or(store::Home());
  const bool better = home.can_load && !CanWake(sandbox) &&
                      (home.has_room || !CanLoadMemory(runtime_->info().machine, sandbox.machine));
  if (!better && !draining) co_return;
  const auto check = [&](const Sandbox& next) {
    const bool busy = !entry->jobs.empty() || HoldsCapacity(next.state) || HasLocalDisk(next);
    return busy ? runtime::NotRunning("is busy") : Ok();
  };
  const auto edit = [&](Sandbox& next) { next.owner = home.id; };
  std::ignore = co_await registry_->Commit(entry, {.edit = edit, .check = check});
  if (!entry->gone) co_return;
  LogInfo(sandbox.id.str(), " has left for ", home.id.empty() ? "the next worker" : home.id);
  cluster_->NoteDeparture(home);
}

}  // namespace space::sandbox
