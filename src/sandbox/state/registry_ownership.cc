// The part of Registry that makes sure that only a sandbox's owner writes its row.
#include "sandbox/state/registry.h"

namespace space::sandbox {

std::vector<db::Statement> Registry::Fence(const SandboxId& id) const {
  return {store::SandboxTable::Fence(id, owner_)};
}

Guard<Registry> Registry::Expect(const store::Change& change) {
  std::vector<std::multiset<SandboxId>::iterator> places;
  for (const Sandbox& sandbox : change.created) places.push_back(expected_.insert(sandbox.id));
  return Guard<Registry>([this, places] {
    for (const auto& place : places) expected_.erase(place);
  });
}

// Succeeds if and only if the change is stored, unless the sandbox has left this worker.
Async<> Registry::ApplyFenced(EntryPtr entry, store::Change* change) {
  constexpr Duration kResolvePause = 250ms;
  Sandbox& next = *change->sandbox;
  const store::Ownership before{owner_, entry->sandbox.revision};
  change->writer = owner_;
  next.revision = before.revision + 1;
  Result<> stored = co_await sandboxes_.Apply(change);
  if (stored) co_return stored;
  const bool in_doubt = stored.error().Is(db::kOutcomeUnknown);
  if (!in_doubt && !stored.error().Is(store::kFenced)) co_return stored;

  Result<std::optional<store::Ownership>> resolved;
  while (!(resolved = co_await sandboxes_.Resolve(next.id, before))) co_await Sleep(kResolvePause);
  const std::optional<store::Ownership>& found = *resolved;
  if (in_doubt && !found && next.state == SandboxState::kDeleted) co_return Ok();
  // A sandbox that was being handed over may have left and come back. If so, it arrives anew.
  if (!found || found->owner != owner_ || next.owner != owner_) {
    Forget(entry);
    co_return Moved();
  }
  if (in_doubt && found->revision == next.revision) co_return Ok();
  entry->sandbox.revision = found->revision;
  co_return MakeError(ErrorKind::kUnavailable,
                      "the database did not take the change, and nothing was done; try again");
}

void Registry::Forget(const EntryPtr& entry) {
  if (std::exchange(entry->gone, true)) return;
  // To tasks that still hold the entry, the sandbox must look neither running nor deleted.
  entry->sandbox.state = SandboxState::kSuspended;
  const std::string base = entry->sandbox.base;
  Index(entry, &base);
  for (const JobPtr& job : std::exchange(entry->jobs, {})) Conclude(job, Moved());
  entry->changed.NotifyAll();
}

Async<std::vector<std::pair<OrgId, SandboxId>>> Registry::Arrivals() {
  CO_TRY_ASSIGN(auto owned, co_await sandboxes_.OwnedBy(owner_));
  std::erase_if(owned, [this](const auto& each) { return entries_.contains(each.second); });
  co_return owned;
}

// Only the owner changes a row, so the row of a sandbox with no entry cannot change meanwhile.
Async<Registry::Arrival> Registry::Receive(OrgId org, SandboxId id) {
  if (entries_.contains(id) || expected_.contains(id)) co_return Arrival();
  CO_TRY_ASSIGN(std::optional<Sandbox> sandbox, co_await sandboxes_.Find(std::move(org), id));
  if (!sandbox || sandbox->owner != owner_) co_return Arrival();
  CO_TRY_ASSIGN(std::vector<Operation> unfinished, co_await operations_.UnfinishedOf(id));
  const EntryPtr entry = Enter(std::move(*sandbox));
  entry->moving = true;
  co_return Arrival{entry, Queue(std::move(unfinished))};
}

Async<std::vector<JobPtr>> Registry::OrphanedForks() {
  CO_TRY_ASSIGN(std::vector<Operation> orphans, co_await operations_.UnfinishedOfDeleted());
  std::erase_if(orphans, [this](const Operation& each) {
    return each.children.empty() || unfinished_.contains(each.id);
  });
  co_return Queue(std::move(orphans));
}

}  // namespace space::sandbox
