#include "worker/other_workers.h"

#include "base/log.h"
#include "db/table.h"
#include "store/secret_table.h"
#include "store/volume_table.h"

namespace space::worker {
namespace {

constexpr Duration kSecretTimeout = 10s;
constexpr Duration kLongestSpread = 45s;     // A client is waiting.
constexpr Duration kReleaseTimeout = 15min;  // The whole volume may have to be stored.

}  // namespace

Async<std::optional<store::Home>> OtherWorkers::FindHome(std::string machine, int64_t memory_mib) {
  co_return co_await store::WorkerTable(database_).FindHome(std::move(machine), memory_mib,
                                                            identity_->id);
}

void OtherWorkers::NoteDeparture(store::Home home) {
  ++departures_;
  if (!home.id.empty()) tasks_.Spawn(Tell(std::move(home)));
}

Task<> OtherWorkers::Tell(store::Home home) {
  LogIfFailed(co_await identity_->peers->Call({home.id, home.address}, kArrived, {}, After(2s)),
              "telling ", home.id, " of its new sandboxes");
}

Async<bool> OtherWorkers::Call(std::string worker, std::string name, json::object arguments,
                               Duration timeout) {
  CO_TRY_ASSIGN(const auto address, co_await db::First<std::string>(database_->Run(
                                        "SELECT address FROM workers WHERE id = $1", {worker})));
  if (!address) co_return false;
  CO_TRY(co_await identity_->peers->Call({worker, *address}, std::move(name), std::move(arguments),
                                         After(timeout)));
  co_return true;
}

// A worker that does not answer may be restarting, or about to be taken over, so it is asked again.
Async<> OtherWorkers::SpreadSecret(OrgId org, std::string name) {
  CO_TRY_ASSIGN(std::vector<std::string> left,
                co_await store::SecretTable(database_).WorkersThatMayHold(org, name));
  std::erase(left, identity_->id);
  const json::object arguments = {{"org", org.str()}, {"name", name}};
  const Duration timeout = std::min(3 * lease_, kLongestSpread);
  for (const Deadline deadline = After(timeout);; co_await Sleep(500ms)) {
    std::vector<std::pair<std::string, Future<bool>>> calls;
    for (const std::string& worker : std::exchange(left, {})) {
      calls.emplace_back(
          worker, Future<bool>(&tasks_, Call(worker, kSecretChanged, arguments, kSecretTimeout)));
    }
    for (auto& [worker, call] : calls) {
      if (!co_await call.Get()) left.push_back(worker);
    }
    if (left.empty()) co_return Ok();
    if (Passed(deadline)) break;
  }
  LogWarning("the change of a secret is not confirmed by ", space::Join(left, ", "));
  co_return MakeError(ErrorKind::kUnavailable,
                      "the change is stored, but some sandboxes may still use the secret as it "
                      "was; try again");
}

Async<> OtherWorkers::AskToRelease(std::string worker, VolumeId volume) {
  const json::object arguments = {{"volume", json::string(volume.str())}};
  CO_TRY_ASSIGN(const bool is_there,
                co_await Call(std::move(worker), kReleaseVolume, arguments, kReleaseTimeout));
  if (is_there) co_return Ok();
  co_return co_await ReleaseAbandonedVolumes();
}

Async<> OtherWorkers::ReleaseAbandonedVolumes() {
  CO_TRY_ASSIGN(const std::vector<VolumeId> lost,
                co_await store::VolumeTable(database_).ReleaseAbandoned());
  for (const VolumeId& id : lost)
    LogWarning(id.str(), " has lost its worker, and is as it was last stored");
  co_return Ok();
}

}  // namespace space::worker
