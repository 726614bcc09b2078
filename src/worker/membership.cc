#include "worker/membership.h"

#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "config/data_directory.h"
#include "db/postgres.h"
#include "term/terminal.h"

namespace space::worker {
namespace {

constexpr size_t kMaxCached = 200;  // In a report, which every replica reads.
constexpr Duration kEnforceInterval = 1s;

// Adapts an action that needs no arguments and no wait to a call from another worker.
Async<json::object> Answer(std::function<void()> act, json::object /*arguments*/) {
  act();
  co_return json::object();
}

}  // namespace

Async<std::unique_ptr<cluster::Lease>> JoinCluster(const cluster::Settings* settings,
                                                   Identity* identity) {
  const Duration interval = cluster::RenewalInterval(settings->lease);
  CO_TRY_ASSIGN(auto database, db::OpenPostgres({.url = settings->database_url,
                                                 .connections = 1,
                                                 .time_limit = std::max<Duration>(interval, 1s)}));
  auto lease = std::make_unique<cluster::Lease>(std::move(database), settings->lease);
  const store::WorkerReport starting{.address = identity->address, .draining = true};
  CO_TRY(co_await lease->Join(JoinPath(config::kState, "worker-id"), starting));
  identity->id = lease->id();
  CO_TRY_ASSIGN(identity->peers,
                cluster::Peers::Make(identity->secrets.cluster_root, identity->id));
  LogInfo("this is the worker ", identity->id);
  identity->describe = [report = starting] { return report; };
  const Executor executor = co_await asio::this_coro::executor;
  identity->renewal.emplace(executor).Spawn(
      lease->Keep([identity] { return identity->describe(); }));
  co_return lease;
}

Membership::Membership(const Executor& executor, cluster::Settings settings, Parts parts)
    : settings_(std::move(settings)),
      parts_(parts),
      handover_(executor, parts.database, parts.sandboxes, parts.lease, parts.others),
      tasks_(executor) {
  cluster::Calls& calls = parts_.identity->calls;
  calls.Add("drain", std::bind_front(Answer, [this] { handover_.Drain(); }));
  calls.Add(OtherWorkers::kArrived, std::bind_front(Answer, [this] { handover_.Look(); }));
  // No gateway may be opened before it has a deadline.
  parts_.gateways->SetLease(parts_.lease->lease_timer().end());
  parts_.identity->describe = [this] { return Describe(); };
  tasks_.Spawn(Enforce());
}

void Membership::Start(api::Metrics* metrics, api::Probes* probes) {
  started_ = true;
  handover_.Start();
  probes->Require([this]() -> Result<> {
    if (!parts_.lease->held())
      return MakeError(ErrorKind::kUnavailable, "the worker cannot renew its lease");
    if (handover_.draining()) return MakeError(ErrorKind::kUnavailable, "the worker is draining");
    return Ok();
  });
  metrics->AddGauge("space_lease_remaining_seconds",
                    "Until this worker's sandboxes lose their network and are paused.", [this] {
                      const std::chrono::duration<double> left =
                          parts_.lease->lease_timer().end() - After(0ms);
                      return std::max(left.count(), 0.0);
                    });
  metrics->AddGauge("space_worker_draining", "1 while this worker drains.",
                    [this] { return handover_.draining() ? 1.0 : 0.0; });
  metrics->AddCounter("space_sandboxes_arrived_total", "Sandboxes that came from other workers.",
                      [this] { return static_cast<double>(handover_.arrivals()); });
  metrics->AddCounter("space_sandboxes_left_total", "Sandboxes that went to other workers.",
                      [this] { return static_cast<double>(parts_.others->departures()); });
  metrics->AddCounter("space_leases_revoked_total", "Lost workers that this one has written off.",
                      [this] { return static_cast<double>(handover_.revocations()); });
}

bool Membership::Serves(const SandboxId& id) const {
  return handover_.Serves(id) &&
         !parts_.host->IsStalled(parts_.sandboxes->registry().entries().at(id)->sandbox.vm);
}

size_t Membership::Owned() const {
  return parts_.sandboxes->registry().entries().size() + parts_.sandboxes->volumes().Owned() +
         parts_.builds->Unfinished();
}

store::WorkerReport Membership::Describe() const {
  const auto count = [](uint64_t number) { return static_cast<int64_t>(number); };
  const sandbox::Capacity limit = parts_.sandboxes->options().capacity;
  const sandbox::Capacity used = parts_.sandboxes->Used();
  const vmm::VmmInfo runtime = parts_.host->Status().runtime;
  store::WorkerReport report{.address = parts_.identity->address,
                             .machine = parts_.host->info().machine,
                             .draining = !started_ || restarting_ || handover_.draining(),
                             .max_sandboxes = count(limit.sandboxes),
                             .max_memory_mib = count(limit.memory_mib),
                             .sandboxes = count(used.sandboxes),
                             .memory_mib = count(used.memory_mib),
                             .queued = count(parts_.sandboxes->Queued()),
                             .owned = count(Owned()),
                             .runtime = runtime.name,
                             .runtime_version = runtime.version,
                             .accelerator = std::string(vmm::kAccelerators(runtime.accelerator))};
  for (const runtime::PoolStatus& pool : parts_.host->pools().List()) {
    report.pools.push_back({pool.name, pool.owner, pool.shape, count(pool.floor),
                            count(pool.target), count(pool.ready)});
  }
  for (const std::string& name : parts_.sandboxes->tags().Cached()) {
    if (report.cached.size() < kMaxCached) report.cached.push_back(name);
  }
  return report;
}

// Gateways cut the traffic by themselves when the lease runs out. Pausing the guests spares them a
// dead network, and keeps them from doing work that a takeover would undo.
Task<> Membership::Enforce() {
  cluster::Lease& lease = *parts_.lease;
  Deadline told = lease.lease_timer().end();
  for (bool was_held = true; !lease.revoked();) {
    if (std::exchange(told, lease.lease_timer().end()) != lease.lease_timer().end() && !stopped_)
      parts_.gateways->SetLease(told);
    const bool held = lease.held();
    std::set<VmId> stalled;
    for (const auto& [id, entry] : parts_.sandboxes->registry().awake()) {
      if (!held && entry->sandbox.state == SandboxState::kRunning)
        stalled.insert(entry->sandbox.vm);
    }
    if (std::exchange(was_held, held) != held) {
      if (held) LogInfo("the lease is renewed, and the sandboxes run on");
      if (!stalled.empty())
        LogWarning("the lease has run out: pausing ", stalled.size(), " sandboxes");
    }
    parts_.host->Stall(stalled);
    co_await lease.changed.Wait(std::min(held ? told : kNever, After(kEnforceInterval)));
  }
  parts_.gateways->SetLease(After(0ms));
  LogWarning("the lease has been revoked: ending this worker's VMs");
  // Keep the disks, which are newer than the checkpoints that others resume from. See Salvage.
  const Result<std::set<VmId>> disks = parts_.jails->ListVms();
  LogIfFailed(disks ? co_await parts_.jails->Sweep({}, *disks) : disks.error(), "ending them");
  term::Notify("other workers have taken over this one's sandboxes; start it again");
  _exit(1);
}

Task<> Membership::NoteSignal(AsyncFd* signals) {
  std::ignore = co_await term::NextSignal(signals);
  hurried_ = true;
}

Task<> Membership::PrepareToStop(AsyncFd* signals, bool host_stops) {
  if (!host_stops && !settings_.drains_on_stop && !handover_.draining()) {
    restarting_ = true;
    LogIfFailed(co_await parts_.lease->Lengthen(settings_.restart_grace, Describe()),
                "lengthening the lease");
    co_return;
  }
  tasks_.Spawn(NoteSignal(signals));
  handover_.Drain();
  // Replicas send creates until they hear of the drain, and an admitted create has no entry yet.
  const Deadline heard_at = After(settings_.stop_delay);
  const auto is_done = [&] {
    return Passed(heard_at) && Owned() == 0 && parts_.sandboxes->Used().sandboxes == 0;
  };
  for (const Deadline limit = After(settings_.drain_timeout);
       !is_done() && !hurried_ && !Passed(limit);)
    co_await Sleep(100ms);
}

Task<> Membership::Stop() {
  const bool leaves = Owned() == 0;
  stopped_ = true;
  // A sandbox that is being added this instant will be started elsewhere.
  parts_.gateways->SetLease(leaves ? After(0ms) : parts_.lease->lease_timer().end());
  co_await parts_.gateways->AwaitLeaseSent();
  if (leaves) LogIfFailed(co_await parts_.lease->GiveUp(), "giving up the lease");
}

}  // namespace space::worker
