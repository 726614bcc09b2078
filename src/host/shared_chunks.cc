#include "host/shared_chunks.h"

#include "base/log.h"
#include "snapshot/garbage.h"

namespace space::host {

Result<snapshot::BlobId> ParseManifest(const std::string& name) {
  if (const auto id = snapshot::BlobId::Parse(name)) return *id;
  return MakeError(ErrorKind::kInternal, Quote(name), " is not the name of a manifest");
}

Async<std::shared_ptr<const uint32_t>> SharedChunks::Hold(OrgId org) {
  const std::string hold = NewUuid();
  const std::shared_ptr<uint32_t> cycle(new uint32_t(), [this, hold](const uint32_t* held) {
    delete held;
    tasks_.Spawn(Release(hold));
  });
  CO_TRY_ASSIGN(*cycle, co_await cycles_.Hold(std::move(org), worker_, hold));
  co_return cycle;
}

// Retries for ever, because an unreleased hold keeps the organisation's new garbage from going.
Task<> SharedChunks::Release(std::string hold) {
  for (Duration pause = 2s; !co_await cycles_.Release(hold);
       pause = std::min<Duration>(2 * pause, 5min))
    co_await Sleep(pause);
}

Async<> SharedChunks::Collect(OrgId org, Duration retention) {
  snapshot::Sweep sweep(store_, org.str());
  CO_TRY(co_await thread_.Run([&] { return sweep.List(); }));
  CO_TRY_ASSIGN(const store::OpenCycles open, co_await cycles_.Advance(org));
  CO_TRY_ASSIGN(const std::vector<std::string> manifests, co_await roots_.Roots(org));
  std::vector<snapshot::BlobId> roots;
  for (const std::string& manifest : manifests) {
    CO_TRY_ASSIGN(roots.emplace_back(), ParseManifest(manifest));
  }
  CO_TRY(co_await thread_.Run([&] { return sweep.Condemn(open.oldest, open.newest, roots); }));
  CO_TRY_ASSIGN(const bool backing_up, co_await backups_.AnyUnderWay());
  if (backing_up) co_return Ok();
  CO_TRY_ASSIGN(const uint64_t removed,
                co_await thread_.Run([&] { return sweep.Remove(Now(), retention); }));
  if (removed > 0) LogInfo("removed ", removed, " chunks of ", org.str());
  co_return Ok();
}

}  // namespace space::host
