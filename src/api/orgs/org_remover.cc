#include "api/orgs/org_remover.h"

#include "base/log.h"

namespace space::api {
namespace {

constexpr Duration kBusyPause = 500ms;
constexpr Duration kIdlePause = 5s;  // Other workers learn of a mark only by looking.

}  // namespace

Async<> OrgRemover::Begin(Org org) {
  // A server does not start with a key for an organisation that does not exist.
  if (org.disabled && parts_.data_keys->HasSource(org.name)) {
    co_return MakeError(ErrorKind::kConflict, "the config has keys.", org.name,
                        "; remove that section and restart, and then delete the organisation");
  }
  CO_TRY(co_await table_.Mark(org.id));
  marked_.NotifyAll();
  co_return Ok();
}

Task<> OrgRemover::Run() {
  for (bool failing = false;;) {
    const Result<bool> done = co_await Round();
    if (!std::exchange(failing, !done)) LogIfFailed(done, "deleting organisations");
    co_await marked_.Wait(After(done.value_or(true) ? kIdlePause : kBusyPause));
  }
}

Async<bool> OrgRemover::Round() {
  CO_TRY_ASSIGN(const std::vector<store::MarkedOrg> orgs, co_await table_.List(false));
  if (orgs.empty()) co_return true;
  bool is_mine = true;
  if (parts_.singleton_jobs != nullptr)
    is_mine = co_await parts_.singleton_jobs->IsMine("organisations", 2s);
  // An organisation that fails to be deleted holds up no other.
  Result<bool> outcome = false;
  for (const store::MarkedOrg& org : orgs) {
    Result<bool> step = co_await RemoveOwnShare(org.id);
    if (step.value_or(false) && is_mine) step = co_await RemoveTheRest(org.id);
    if (!step) outcome = step.error().In(org.id.str());
  }
  co_return outcome;
}

Async<> OrgRemover::SweepAgain() {
  CO_TRY_ASSIGN(const std::vector<store::MarkedOrg> orgs, co_await table_.List(true));
  for (const store::MarkedOrg& org : orgs) {
    CO_TRY_ASSIGN(bool empty, co_await RemoveOwnShare(org.id));
    if (empty) {
      CO_TRY_ASSIGN(empty, co_await RemoveTheRest(org.id));
    }
    if (empty && org.marked_at + kSweepPeriod <= Now()) CO_TRY(co_await table_.Drop(org.id));
  }
  co_return Ok();
}

Async<bool> OrgRemover::RemoveOwnShare(OrgId org) {
  sandbox::Sandboxes* sandboxes = parts_.sandboxes;
  std::vector<SandboxId> ids;
  for (const auto& [id, entry] : sandboxes->registry().entries()) {
    // A builder goes with its build.
    const Sandbox& each = entry->sandbox;
    if (each.org == org && each.state != SandboxState::kDeleting && !each.spec.hidden)
      ids.push_back(id);
  }
  for (const SandboxId& id : ids) {
    const Result<Operation> deleted = co_await sandboxes->Delete(org, RequestId::New(), id);
    if (!deleted && deleted.error().kind != ErrorKind::kNotFound) co_return deleted.error();
  }
  CO_TRY_ASSIGN(const std::vector<BuildId> builds, co_await table_.UnfinishedBuilds(org));
  // This fails for another worker's, which that worker cancels.
  for (const BuildId& id : builds) std::ignore = co_await parts_.builds->Cancel(org, id);
  CO_TRY_ASSIGN(const bool busy, co_await table_.HasWork(org));
  if (busy) co_return false;

  CO_TRY_ASSIGN(const std::vector<sandbox::VolumeStatus> volumes,
                co_await sandboxes->volumes().List(org, "", sandbox::Volumes::kMaxVolumes));
  for (const sandbox::VolumeStatus& each : volumes) {
    if (!each.volume.owner.empty() && each.volume.owner != sandboxes->registry().owner()) continue;
    const Result<> deleted = co_await sandboxes->volumes().Delete(org, each.volume.id.str());
    if (!deleted && deleted.error().kind != ErrorKind::kNotFound) co_return deleted.error();
  }
  CO_TRY_ASSIGN(const bool has_volumes, co_await table_.HasVolumes(org));
  co_return !has_volumes;
}

Async<bool> OrgRemover::RemoveTheRest(OrgId org) {
  sandbox::TemplateTags& tags = parts_.sandboxes->tags();
  CO_TRY(co_await tags.Refresh(org));
  for (const sandbox::SavedTemplatePtr& saved : tags.List(org))
    CO_TRY(co_await tags.Delete(org, saved->name));
  CO_TRY(co_await parts_.builds->DropCache(org));

  // A backup needs all the chunks that the database named when it began.
  CO_TRY_ASSIGN(const bool backing_up, co_await backups_.AnyUnderWay());
  if (backing_up) co_return false;
  CO_TRY(co_await RemoveChunks(org));
  CO_TRY(co_await parts_.data_keys->Destroy(org));
  CO_TRY(co_await parts_.audit->Flush());
  CO_TRY(co_await table_.Empty(org));
  co_return true;
}

Async<> OrgRemover::RemoveChunks(OrgId org) {
  snapshot::BlobStore* chunks = parts_.chunks;
  const auto remove = [chunks](const snapshot::BlobInfo& blob) {
    return chunks->Remove(blob.name);
  };
  co_return co_await thread_.Run([&]() -> Result<> {
    // The second folder has a cluster's records of which chunks are garbage.
    for (const std::string& folder : {org.str(), "garbage/" + org.str()}) {
      TRY(chunks->Walk(folder, remove));
      TRY(chunks->Remove(folder));
    }
    return Ok();
  });
}

}  // namespace space::api
