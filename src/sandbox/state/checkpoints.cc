#include "sandbox/state/checkpoints.h"

#include "base/log.h"
#include "snapshot/thinning.h"

namespace space::sandbox {

Async<> Checkpoints::Open() {
  CO_TRY_ASSIGN(const std::vector<OrgId> orgs, co_await keys_.Owners());
  for (const OrgId& org : orgs) CollectSoon(org);
  co_return Ok();
}

Async<Checkpoint> Checkpoints::Get(OrgId org, SnapshotId id) {
  CO_TRY_ASSIGN(std::optional<Checkpoint> found, co_await table_.Find(std::move(org), id));
  if (found) co_return std::move(*found);
  co_return MakeError(ErrorKind::kNotFound, "no checkpoint ", id.str()).With("field", "snapshot");
}

Async<Checkpoint> Checkpoints::GetIn(OrgId org, SandboxId sandbox, std::string name_or_id) {
  CO_TRY(registry_->Find(org, sandbox));
  CO_TRY_ASSIGN(std::optional<Checkpoint> found, co_await table_.FindIn(sandbox, name_or_id));
  if (found) co_return std::move(*found);
  co_return MakeError(ErrorKind::kNotFound, "the sandbox has no checkpoint ", Quote(name_or_id));
}

Async<std::vector<Checkpoint>> Checkpoints::List(OrgId org, SandboxId sandbox, std::string before,
                                                 size_t limit) {
  CO_TRY(registry_->Find(org, sandbox));
  co_return co_await table_.List(std::move(sandbox), std::move(before), limit);
}

Async<> Checkpoints::CheckCanAdd(SandboxId sandbox, std::string name) {
  CO_TRY_ASSIGN(const std::optional<Checkpoint> namesake, co_await table_.FindIn(sandbox, name));
  if (namesake) {
    co_return MakeError(ErrorKind::kConflict, "the sandbox has a checkpoint ", Quote(name),
                        " already; delete it, or choose another name")
        .With("field", "name");
  }
  CO_TRY_ASSIGN(const int64_t count, co_await table_.CountNamed(sandbox));
  if (count < kMaxNamed) co_return Ok();
  co_return MakeError(ErrorKind::kNoSpace, "a sandbox has at most ", kMaxNamed,
                      " named checkpoints; delete some");
}

Async<> Checkpoints::Delete(OrgId org, SandboxId sandbox, std::string name_or_id) {
  CO_TRY_ASSIGN(const EntryPtr entry, registry_->Find(org, sandbox));
  const Semaphore::Permit lock = co_await entry->borrowing.Acquire(kNever);
  CO_TRY_ASSIGN(const Checkpoint checkpoint, co_await GetIn(org, sandbox, std::move(name_or_id)));
  CO_TRY(co_await table_.Remove({checkpoint.id}, registry_->Fence(sandbox)));
  co_await registry_->Persist();  // A power cut must not bring it back.
  CollectSoon(org);
  co_return Ok();
}

Async<> Checkpoints::Thin(EntryPtr entry) {
  const Semaphore::Permit lock = co_await entry->borrowing.Acquire(kNever);
  CO_TRY_ASSIGN(const std::vector<Checkpoint> rolling,
                co_await table_.ListRolling(entry->sandbox.id));
  std::vector<Timestamp> times;
  for (const Checkpoint& checkpoint : rolling) times.push_back(checkpoint.created_at);
  std::vector<SnapshotId> dropped;
  for (const size_t index : snapshot::Thin(times, Now(), entry->sandbox.spec.rolling.retention))
    dropped.push_back(rolling[index].id);
  if (dropped.empty()) co_return Ok();
  CO_TRY(co_await table_.Remove(std::move(dropped), registry_->Fence(entry->sandbox.id)));
  CollectSoon(entry->sandbox.org);
  co_return Ok();
}

Async<> Checkpoints::ThinAll() {
  for (const auto& [id, entry] : std::map(registry_->entries())) {
    if (entry->sandbox.saved_at) LogIfFailed(co_await Thin(entry), "thinning ", id.str());
  }
  co_return Ok();
}

void Checkpoints::CollectSoon(const OrgId& org) {
  to_collect_.insert(org);
  if (!std::exchange(collecting_, true)) collector_.Spawn(Collect());
}

// A round reads all of an organisation's page maps, so collecting is limited to 5% of a core,
// unless the disk needs the space.
Task<> Checkpoints::Collect() {
  constexpr uint64_t kLowDiskBytes = 2 * kGiB;
  for (co_await Sleep(200ms); !to_collect_.empty();) {
    Duration cpu = 0ms;
    for (const OrgId& org : std::exchange(to_collect_, {})) {
      const Result<Duration> used =
          co_await runtime_->snapshots().Collect(org.str(), [&] { return ReadRoots(org); });
      LogIfFailed(used, "collecting the garbage of ", org.str());
      cpu += used.value_or(1s);
    }
    LogIfFailed(co_await runtime_->template_store().Trim(), "removing old templates");
    const Deadline next = After(std::min<Duration>(19 * cpu, 10min));
    co_await Sleep(1s);
    while (!Passed(next) && runtime_->FreeDiskBytes() > kLowDiskBytes) co_await Sleep(1s);
  }
  collecting_ = false;
}

// A power cut must not bring back a row whose data is gone.
Async<std::vector<std::string>> Checkpoints::ReadRoots(OrgId org) {
  CO_TRY_ASSIGN(std::vector<std::string> roots, co_await table_.Roots(std::move(org)));
  co_await registry_->Persist();
  co_return roots;
}

}  // namespace space::sandbox
