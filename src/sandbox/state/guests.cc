#include "sandbox/state/guests.h"

namespace space::sandbox {

Error StillBusy() {
  return MakeError(ErrorKind::kUnavailable,
                   "the sandbox is still busy with its operations; try again");
}

Async<guest_io::Guest> Guests::OpenQuietly(OrgId org, SandboxId id) {
  CO_TRY_ASSIGN(const EntryPtr entry,
                co_await registry_->FindCreated(std::move(org), std::move(id)));
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state != SandboxState::kRunning) co_return NotRunning(sandbox);
  if (!entry->phase.empty())
    co_return runtime::NotRunning(StrCat("is ", entry->phase))
        .With("state", std::string(entry->phase));
  if (runtime_->IsHeld(sandbox.vm))
    co_return runtime::NotRunning(StrCat("is held, because ", runtime::kHostDiskIsFull));
  co_return guest_io::Guest(runtime_, sandbox.vm, sandbox.epoch);
}

Async<guest_io::Guest> Guests::Open(OrgId org, SandboxId id, bool only_files) {
  CO_TRY_ASSIGN(const EntryPtr entry,
                co_await registry_->FindCreated(std::move(org), std::move(id)));
  const Sandbox& sandbox = entry->sandbox;
  ++entry->users;
  const guest_io::InUse in_use([entry] {
    entry->last_used = After(0ms);
    if (--entry->users == 0 && std::exchange(entry->awaits_disuse, false))
      entry->changed.NotifyAll();
  });
  const Deadline deadline = After(kWakeTimeout);
  while (sandbox.state != SandboxState::kCreating && sandbox.state != SandboxState::kDeleting) {
    if (entry->gone) co_return Moved();
    if (closed_) co_return MakeError(ErrorKind::kUnavailable, "the host is shutting down");
    CO_TRY(runtime_->CheckDiskSpace());
    if (entry->ended) {
      if (!co_await entry->changed.Wait(deadline)) co_return StillBusy();
      continue;
    }
    const auto disruption = std::find_if(entry->jobs.rbegin(), entry->jobs.rend(), Disrupts);
    const bool rescues = only_files && sandbox.halted && !entry->rescue;
    const bool wakes = sandbox.displaced || (IsAsleep(sandbox.state) && sandbox.spec.wakes_on_use &&
                                             !sandbox.disk_only && !sandbox.halted);
    JobPtr job = disruption != entry->jobs.rend() ? *disruption : nullptr;
    if (!job && !wakes && !rescues) {
      if (!sandbox.variables_stale || sandbox.state != SandboxState::kRunning) break;
      CO_TRY(co_await send_variables_(entry));
      continue;
    }
    if (!job) {
      job = Registry::Enqueue(entry.get(), OperationKind::kWake);
      job->rescues = rescues;
    }
    while (std::ranges::count(entry->jobs, job) > 0) {
      if (!co_await entry->changed.Wait(deadline)) co_return StillBusy();
    }
    // Concurrent requests share one wake, and its error. After a failed boot, a rescue may work.
    const bool can_rescue = only_files && sandbox.halted && !job->rescues;
    if (job->is_own() && job->kind() == OperationKind::kWake && !can_rescue)
      CO_TRY(job->outcome.value_or(Ok()));
  }
  if (sandbox.state != SandboxState::kRunning && !(only_files && entry->rescue))
    co_return NotRunning(sandbox);
  co_return guest_io::Guest(runtime_, sandbox.vm, sandbox.epoch, in_use);
}

}  // namespace space::sandbox
