#include "api/peers/neighbours.h"

#include "api/access/access.h"
#include "db/table.h"

namespace space::api {

Neighbours::Neighbours(db::Database* database, cluster::Peers* peers, cluster::Calls* calls,
                       sandbox::Sandboxes* sandboxes, Access* access)
    : database_(database), peers_(peers), sandboxes_(sandboxes), access_(access) {
  calls->Add("access-ended", std::bind_front(&Neighbours::OnAccessEnded, this));
  calls->Add("glimpses", std::bind_front(&Neighbours::Describe, this));
}

Async<std::vector<store::WorkerRow>> Neighbours::List() {
  store::WorkerTable table(database_);
  CO_TRY_ASSIGN(std::vector<store::WorkerRow> workers, co_await table.All());
  std::ranges::sort(workers, {}, &store::WorkerRow::id);
  co_return workers;
}

Async<store::WorkerRow> Neighbours::Find(std::string id) {
  CO_TRY_ASSIGN(std::vector<store::WorkerRow> workers, co_await List());
  const auto found = std::ranges::find(workers, id, &store::WorkerRow::id);
  if (found != workers.end()) co_return std::move(*found);
  co_return MakeError(ErrorKind::kNotFound, "no worker ", Quote(id),
                      "; `space cluster workers` lists them");
}

Async<> Neighbours::Drain(std::string id) {
  CO_TRY_ASSIGN(const store::WorkerRow worker, co_await Find(id));
  co_return (co_await peers_->Call({id, worker.report.address}, "drain", {}, After(10s))).status();
}

Task<> Neighbours::EndAccess(OrgId org, std::optional<KeyId> key) {
  json::object arguments{{"org", org.str()}};
  if (key) arguments["key"] = key->hex;
  const Result<std::vector<store::WorkerRow>> workers = co_await List();
  if (!workers) co_return;
  const Deadline deadline = After(1s);
  TaskGroup calls(co_await asio::this_coro::executor);
  for (const store::WorkerRow& worker : *workers)
    calls.Spawn(TellAccessEnded({worker.id, worker.report.address}, arguments, deadline));
  co_await calls.Join();
}

Task<> Neighbours::TellAccessEnded(cluster::Peer worker, json::object arguments,
                                   Deadline deadline) {
  const Semaphore::Permit slot = co_await asking_.Acquire(deadline);
  if (!slot) co_return;
  std::ignore =
      co_await peers_->Call(std::move(worker), "access-ended", std::move(arguments), deadline);
}

Async<json::object> Neighbours::OnAccessEnded(json::object arguments) {
  std::optional<KeyId> key;
  if (arguments.contains("key")) key = KeyId{StringAt(arguments, "key")};
  access_->End(OrgId::Parse(StringAt(arguments, "org")).value_or(OrgId()), key);
  co_return json::object();
}

Async<json::object> Neighbours::Describe(json::object arguments) {
  json::object reply;
  for (const json::value& each : ArrayAt(arguments, "ids")) {
    const auto id = each.is_string() ? SandboxId::Parse(each.get_string()) : std::nullopt;
    const std::optional<Sandbox> sandbox = id ? sandboxes_->Locate(*id) : std::nullopt;
    if (!sandbox) continue;
    json::object& remote = reply[sandbox->id.str()].emplace_object();
    const std::string_view phase = sandboxes_->PhaseOf(*sandbox);
    if (phase != kSandboxStates(sandbox->state)) remote["phase"] = phase;
    if (const auto expiry = sandboxes_->ExpiryOf(sandbox->id))
      remote["expires_at"] = ToMicros(*expiry);
  }
  co_return reply;
}

Task<> Neighbours::Ask(cluster::Peer owner, json::array ids, Deadline deadline,
                       RemoteStatuses* remotes) {
  const Semaphore::Permit slot = co_await asking_.Acquire(deadline);
  if (!slot) co_return;
  json::object arguments{{"ids", std::move(ids)}};
  const Result<json::object> reply =
      co_await peers_->Call(std::move(owner), "glimpses", std::move(arguments), deadline);
  if (!reply) co_return;
  for (const auto& member : *reply) {
    const json::object& told = ObjectAt(*reply, member.key());
    RemoteStatus& remote = (*remotes)[SandboxId::Parse(member.key()).value_or(SandboxId())];
    remote.phase = StringAt(told, "phase");
    if (told.contains("expires_at")) remote.expires_at = FromMicros(IntAt(told, "expires_at"));
  }
}

Task<RemoteStatuses> Neighbours::RemoteStatusesOf(const std::vector<Sandbox>* sandboxes) {
  RemoteStatuses remotes;
  std::vector<std::string> marks;
  std::vector<db::SqlValue> ids;
  for (const Sandbox& sandbox : *sandboxes) {
    if (sandboxes_->Locate(sandbox.id)) continue;
    ids.emplace_back(sandbox.id.str());
    marks.push_back(StrCat('$', ids.size()));
  }
  if (ids.empty()) co_return remotes;
  using Found = std::tuple<std::string, std::string, std::string>;
  const auto rows = co_await db::All<Found>(database_->Run(
      StrCat("SELECT w.id, w.address, s.id FROM sandboxes s JOIN workers w ON w.id = s.owner "
             "WHERE s.id IN (",
             Join(marks, ", "), ')'),
      std::move(ids)));
  if (!rows) co_return remotes;

  std::map<cluster::Peer, json::array> by_owner;
  for (const auto& [worker, address, id] : *rows)
    by_owner[cluster::Peer{worker, address}].emplace_back(id);
  const Deadline deadline = After(kRemoteStatusTimeout);
  TaskGroup calls(co_await asio::this_coro::executor);
  for (auto& [owner, owned] : by_owner)
    calls.Spawn(Ask(owner, std::move(owned), deadline, &remotes));
  co_await calls.Join();
  co_return remotes;
}

}  // namespace space::api
