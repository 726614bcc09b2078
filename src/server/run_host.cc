#include "server/run_host.h"

#include <unistd.h>

#include <csignal>

#include "api/host_api.h"
#include "api/monitoring/audit_log.h"
#include "api/relay/worker_front.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "config/data_directory.h"
#include "db/postgres.h"
#include "db/reserve.h"
#include "db/sqlite.h"
#include "sandbox/plain_environments.h"
#include "server/serve.h"
#include "store/migrations.h"
#include "store/worker_table.h"
#include "term/terminal.h"
#include "vmm/runtimes.h"
#include "worker/membership.h"
#include "worker/shared_state.h"

namespace space::server {
namespace {

constexpr Duration kHousekeepingInterval = 10min;

// Keys are kept outside the database, so that a copy of the database grants nothing.
Result<std::string> ReadOrMakeKey(std::string_view name) {
  const std::string path = JoinPath(config::kState, name);
  if (!Exists(path)) TRY(ReplaceFile(path, RandomBytes(32), 0600));
  TRY_ASSIGN(std::string key, ReadFile(path));
  if (key.size() != 32)
    return MakeError(ErrorKind::kInvalid, "state/", name, " is damaged; restore it from a backup");
  return key;
}

// One machine's own version of the secrets that a cluster's workers share.
Result<cluster::SharedSecrets> OwnSecrets() {
  cluster::SharedSecrets secrets;
  TRY_ASSIGN(secrets.signing_key, ReadOrMakeKey("signing-key"));
  TRY_ASSIGN(secrets.secrets_key, ReadOrMakeKey("secrets-key"));
  // This root signs nothing but the authorities of gateways, and only guests trust it.
  TRY_ASSIGN(secrets.interception_root,
             tls::Authority::ReadOrMakeRoot(JoinPath(config::kState, "interception-root.pem"),
                                            "space interception root"));
  return secrets;
}

// docs/reference/operations.md lists these metrics.
void AddHostMetrics(api::Metrics* metrics, const api::Services& services) {
  const sandbox::Sandboxes* sandboxes = services.sandboxes;
  const host::VmHost* vm_host = services.worker;
  const api::AuditLog* audit = services.audit;
  const sandbox::Capacity capacity = sandboxes->options().capacity;
  const auto gauge = [metrics](const char* name, const char* help, auto read) {
    metrics->AddGauge(name, help, [read] { return static_cast<double>(read()); });
  };
  gauge("space_sandboxes", "Sandboxes of this host, in any state",
        [sandboxes] { return sandboxes->Count(); });
  gauge("space_sandboxes_awake", "VMs that hold capacity",
        [sandboxes] { return sandboxes->Used().sandboxes; });
  gauge("space_sandboxes_capacity", "limits.sandboxes", [capacity] { return capacity.sandboxes; });
  gauge("space_guest_memory_bytes", "Memory that those VMs were given",
        [sandboxes] { return uint64_t{kMiB} * sandboxes->Used().memory_mib; });
  gauge("space_guest_memory_capacity_bytes", "limits.memory_mib",
        [capacity] { return uint64_t{kMiB} * capacity.memory_mib; });
  gauge("space_admission_queued", "Requests that wait for room",
        [sandboxes] { return sandboxes->Queued(); });
  gauge("space_pool_ready", "Warm VMs in the default pool",
        [vm_host] { return vm_host->Status().pool_ready; });
  gauge("space_pool_size", "pool.size", [vm_host] { return vm_host->Status().pool_size; });
  gauge("space_audit_waiting", "Audit entries that are not stored yet",
        [audit] { return audit->waiting(); });
  metrics->AddCounter("space_audit_unstored_total", "Audit entries that went to the log instead",
                      [audit] { return static_cast<double>(audit->unstored()); });
}

// `singleton_jobs` is null on one machine.
Task<> KeepHouse(api::Services services, db::Database* database,
                 cluster::SingletonJobs* singleton_jobs) {
  for (;; co_await Sleep(kHousekeepingInterval)) {
    co_await services.data_keys->RecheckEnvironmentKeys();
    co_await sandbox::SealPlainEnvironments(database, services.sandboxes, services.data_keys,
                                            services.worker);
    LogIfFailed(co_await services.org_remover->SweepAgain(), "sweeping deleted organisations");
    LogIfFailed(co_await services.sandboxes->checkpoints().ThinAll(), "thinning checkpoints");
    LogIfFailed(co_await services.sessions->ForgetExpired(), "forgetting sessions");
    if (singleton_jobs != nullptr &&
        !co_await singleton_jobs->IsMine("forgetting", kHousekeepingInterval / 2))
      continue;
    LogIfFailed(co_await services.idempotency->ForgetExpired(), "forgetting idempotency keys");
    LogIfFailed(co_await services.sandboxes->ForgetOldOperations(), "forgetting operations");
    LogIfFailed(co_await services.network_logs->table().ForgetOld(), "forgetting network logs");
    LogIfFailed(co_await services.builds->ForgetOld(), "forgetting builds");
    LogIfFailed(co_await services.audit->ForgetOld(), "forgetting audit entries");
  }
}

}  // namespace

Async<> RunHost(Executor executor, StartupResources* from) {
  const config::Config& config = from->config;
  worker::Identity* const identity = from->identity.get();
  std::unique_ptr<db::Database> database;
  std::unique_ptr<cluster::Lease> lease;
  std::unique_ptr<worker::OtherWorkers> others;
  egress::Networks::Spread spread;
  cluster::SharedSecrets shared;
  if (identity != nullptr) {
    // A worker has no database here, but it needs the reserve to start on a full disk.
    CO_TRY(db::Reserve::Open(JoinPath(config::kState, "space.db")));
    CO_TRY_ASSIGN(database, db::OpenPostgres({.url = config.cluster.database_url}));
    CO_TRY(co_await store::Migrate(database.get()));
    CO_TRY_ASSIGN(lease, co_await worker::JoinCluster(&config.cluster, identity));
    others = std::make_unique<worker::OtherWorkers>(executor, database.get(), identity,
                                                    config.cluster.lease);
    spread = std::bind_front(&worker::OtherWorkers::SpreadSecret, others.get());
    shared = identity->secrets;
  } else {
    CO_TRY_ASSIGN(database, db::OpenSqlite(JoinPath(config::kState, "space.db")));
    CO_TRY(co_await store::Migrate(database.get()));
    CO_TRY(co_await store::OwnEverything(database.get()));
    CO_TRY_ASSIGN(shared, OwnSecrets());
  }
  // Keys stay cached through a database outage for one lease, after which a worker stops serving.
  store::KeyTable api_keys(database.get(), store::KeyTable::kMemory, config.cluster.lease);
  CO_TRY(co_await api_keys.SetKey(std::string(kFirstOrg), std::string(kFirstKey),
                                  std::exchange(from->api_key, {}), Role::kOperator));
  CO_TRY_ASSIGN(const HostPort address, LocalAddress(from->listener.get()));

  jail::Jails jails(executor, std::move(from->launcher), JoinPath(config::kState, "vms"));
  CO_TRY_ASSIGN(const auto monitor, co_await vmm::OpenVmm(&jails, &from->choice.settings));
  dialer::Settings dialling = config.egress.dialer;
  dialling.api_port = address.port;
  egress::DialerKeeper dialer(&jails, std::move(dialling));
  egress::UpstreamRoots roots(&jails.threads(), from->system_roots, config.egress.extra_roots);
  egress::Gateways gateways(&jails, &dialer, &roots, std::move(shared.interception_root));
  egress::SecretSources sources(config.egress.sources, &jails, &dialer, &roots);
  egress::Secrets secrets(database.get(), shared.secrets_key, &sources);
  egress::HttpClient token_client(&dialer, &roots);
  egress::TokenKeeper tokens(executor, database.get(), std::move(shared.secrets_key),
                             &token_client);
  egress::SecretSupply supply(&secrets, &sources, &tokens);
  egress::NetworkLogs network_logs(executor, database.get(), &gateways,
                                   config.egress.log_retention);
  egress::Networks networks(executor, &gateways, &secrets, &supply, &network_logs,
                            config.egress.profiles, spread);

  keys::DataKeys data_keys(database.get(), &jails, {&dialer, &roots},
                           {config.keys, static_cast<uint32_t>(config.egress.sources.size()),
                            JoinPath(config::kState, "keys"), shared.wrapping_key});
  CO_TRY(co_await data_keys.Open());
  host::VmHost::Parts host_parts{.jails = &jails,
                                 .vmm = monitor.get(),
                                 .gateways = &gateways,
                                 .networks = &networks,
                                 .public_roots = std::move(from->system_roots)};
  std::unique_ptr<worker::Bucket> bucket;
  std::unique_ptr<snapshot::BlobStore> own_chunks;
  if (identity != nullptr) {
    CO_TRY_ASSIGN(bucket,
                  co_await worker::Bucket::Open(executor, database.get(), identity->id,
                                                config.cluster, JoinPath(config::kState, "cache")));
    host_parts.shared_chunks = &bucket->chunks;
    host_parts.shared_files = &bucket->files;
  } else {
    CO_TRY_ASSIGN(own_chunks, snapshot::OpenDirectoryStore(JoinPath(config::kState, "chunks")));
  }
  snapshot::BlobStore* const chunks = host_parts.chunks =
      bucket ? bucket->cache.get() : own_chunks.get();
  host::VmHost vm_host(std::move(host_parts), std::move(from->templates),
                       std::string(config::kState), config.worker);
  sandbox::Sandboxes sandboxes(
      {.executor = executor,
       .database = database.get(),
       .runtime = &vm_host,
       .keys = &data_keys,
       .worker = identity != nullptr ? identity->id : std::string(store::kOnlyWorker),
       .cluster = others.get()},
      {config.capacity, config.substitute_runtime, config.checkpoints, config.queueing,
       config.idle_timeout});
  image::Builds builds(executor, database.get(), &sandboxes, &vm_host, &secrets,
                       std::string(config::kState), config.builds,
                       identity != nullptr ? identity->id : "", bucket ? &bucket->files : nullptr);
  std::optional<worker::SharedState> shared_state;
  std::optional<worker::Membership> membership;
  if (identity != nullptr) {
    const worker::Parts parts{identity,       lease.get(), others.get(), bucket.get(),
                              database.get(), &jails,      &gateways,    &networks,
                              &vm_host,       &sandboxes,  &builds};
    shared_state.emplace(executor, config.cluster, parts);
    membership.emplace(executor, config.cluster, parts);
  }
  cluster::SingletonJobs* const singleton_jobs =
      shared_state ? &shared_state->singleton_jobs() : nullptr;
  // Clients reach a worker at the replicas' port.
  const uint16_t public_port = identity != nullptr ? config.e2b.port : address.port;
  api::HostApi host_api(
      executor, {.services = {.keys = &api_keys,
                              .worker = &vm_host,
                              .sandboxes = &sandboxes,
                              .secrets = &secrets,
                              .networks = &networks,
                              .network_logs = &network_logs,
                              .data_keys = &data_keys,
                              .builds = &builds},
                 .database = database.get(),
                 .chunks = chunks,
                 .singleton_jobs = singleton_jobs,
                 .peers = identity != nullptr ? identity->peers.get() : nullptr,
                 .calls = identity != nullptr ? &identity->calls : nullptr,
                 .signing_key = std::move(shared.signing_key),
                 .guest_program = std::move(from->guest_program),
                 .preview_hosts = {config.preview_domain, public_port, config.tls.is_required()},
                 .e2b = config.e2b,
                 .operations = config.operations});
  const api::Services& services = host_api.services();
  api::Metrics& metrics = host_api.metrics();
  api::Probes& probes = host_api.probes();
  api::Observer& observer = host_api.observer();
  AddHostMetrics(&metrics, services);
  if (bucket) bucket->AddMetrics(&metrics);
  if (identity == nullptr && IsLoopback(address)) probes.OpenMetrics();
  http::Handler* first = &observer;
  std::optional<api::relay::WorkerFront> worker_front;
  if (membership) {
    first = &worker_front.emplace(api::relay::WorkerFront::Parts{
        &observer, &probes, &identity->calls,
        std::bind_front(&worker::Membership::Serves, &*membership),
        std::bind_front(&worker::Membership::HasCapacity, &*membership),
        std::bind_front(&worker::Membership::NoteRequest, &*membership)});
    from->tls = identity->peers->MakeAcceptor();
  }
  http::Server server(executor, std::move(from->listener), first, config.http);
  // A worker's front refuses plain requests itself, except probes.
  server.OfferTls(from->tls, identity == nullptr && config.tls.is_required());

  Result<> outcome = co_await sandboxes.Recover();
  if (outcome) outcome = co_await builds.Recover();
  TaskGroup housekeeping(executor);
  if (outcome) {
    housekeeping.Spawn(KeepHouse(services, database.get(), singleton_jobs));
    housekeeping.Spawn(services.org_remover->Run());
    sources.KeepTokensAlive(&housekeeping);
    data_keys.KeepTokensAlive(&housekeeping);
    if (shared_state) shared_state->Start();
    if (membership) membership->Start(&metrics, &probes);
    server.Start();
    LogInfo("using ", from->choice.Describe(), " (", monitor->runtime().version,
            "): ", from->choice.reason);
    if (const std::string& weakness = monitor->runtime().weakness; !weakness.empty())
      LogWarning(weakness, "; run `space doctor`");
    LogInfo("listening on ", from->url);
    AsyncFd signals(executor, std::move(from->signals));
    const int signal = (co_await term::NextSignal(&signals)).value_or(0);
    const bool host_stops = signal == SIGPWR;
    if (signal == SIGCHLD) {
      outcome = MakeError(ErrorKind::kInternal, "the launcher has exited; start the server again");
    }
    probes.Stop();
    if (membership && outcome) co_await membership->PrepareToStop(&signals, host_stops);
    LogIfFailed(config::DataDirectory::Announce(from->lock, ""), "withdrawing the address");
    server.StopAccepting();
    server.StopKeepingAlive();
    if (outcome) co_await observer.Settle(After(config.operations.stop_grace));
    if (host_stops && !membership) {
      jails.KeepCgroups();
      co_await sandboxes.SuspendAll();
      co_await jails.RemoveKeptCgroups();
    }
    co_await tokens.Close();
    co_await sandboxes.volumes().Close();
    if (membership) co_await membership->Stop();
    co_await vm_host.Close();
    co_await services.audit->Close();
    LogInfo("stopping, and leaving ", sandboxes.Used().sandboxes, " sandboxes for the next server");
  }
  // Stopping is a crash with an empty pool: what is under way is stored, and the next server
  // finishes it. So there is one way down, and it is the one that recovery is tested for.
  if (!outcome) term::Notify(outcome.error().message);
  _exit(outcome ? 0 : 1);
}

}  // namespace space::server
