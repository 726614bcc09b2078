// An API replica: wires it together, and runs it.
#include <unistd.h>

#include <csignal>

#include "api/monitoring/observer.h"
#include "api/relay/replica.h"
#include "base/files.h"
#include "base/log.h"
#include "cluster/shared_secrets.h"
#include "db/postgres.h"
#include "server/serve.h"
#include "term/terminal.h"

namespace space::server {
namespace {

Result<std::shared_ptr<tls::Acceptor>> OpenTls(const config::Config& config) {
  if (!config.tls.certificate.empty()) return OpenOperatorsTls(config.tls);
  const std::string path =
      JoinPath(config.cluster.secrets_dir, cluster::SharedSecrets::kTlsRootKey);
  TRY_ASSIGN(const std::string pem, ReadFile(path));
  Result<tls::Authority> root = tls::Authority::FromPem(pem);
  if (!root) return root.error().In(path);
  return tls::Acceptor::WithRoot(std::move(*root), {config.e2b.domain, config.preview_domain});
}

Async<> RunReplica(Executor executor, const config::Config* config) {
  // Before any thread starts.
  CO_TRY_ASSIGN(Fd caught, term::CatchSignals({SIGINT, SIGTERM}));
  AsyncFd signals(executor, std::move(caught));
  const cluster::Settings& settings = config->cluster;
  CO_TRY_ASSIGN(const auto secrets, cluster::SharedSecrets::ReadForReplica(settings.secrets_dir));
  CO_TRY_ASSIGN(const auto tls, OpenTls(*config));
  CO_TRY_ASSIGN(const auto peers, cluster::Peers::Make(secrets.cluster_root, "api"));
  CO_TRY_ASSIGN(const auto database, db::OpenPostgres({.url = settings.database_url}));
  CO_TRY_ASSIGN(Fd listener, ListenTcp(config->listen.value_or(HostPort())));
  CO_TRY_ASSIGN(const HostPort address, LocalAddress(listener.get()));

  cluster::Roster roster(database.get());
  api::relay::WorkerPicker picker(database.get(), &roster, api::Signer(secrets.signing_key),
                                  config->worker.default_shape);
  api::Metrics metrics;
  metrics.AddGauge("space_workers", "Workers whose lease holds, as this replica last read them.",
                   [&roster] { return static_cast<double>(roster.live()); });
  api::Probes probes(&metrics, config->operations.metrics_token);
  // A later outage of the database is the same for all replicas, so it takes none out of service.
  probes.Require([&roster]() -> Result<> {
    if (roster.loaded()) return Ok();
    return MakeError(ErrorKind::kUnavailable,
                     "the table of workers has not been read yet; the first worker makes it");
  });
  api::relay::Replica replica(
      {.picker = &picker,
       .roster = &roster,
       .peers = peers.get(),
       .probes = &probes,
       .domains = {api::preview::Hosts(config->preview_domain, address.port), config->e2b.domain}});
  api::Observer observer(&metrics, nullptr, config->operations, &replica);
  http::Server server(executor, std::move(listener), &observer, config->http);
  server.OfferTls(tls, config->tls.is_required());

  TaskGroup tasks(executor);
  tasks.Spawn(roster.Keep());
  server.Start();
  LogInfo("listening on ", address.ToString(), " as an API replica");
  std::ignore = co_await term::NextSignal(&signals);

  LogInfo("stopping");
  probes.Stop();
  server.StopKeepingAlive();
  co_await Sleep(settings.stop_delay);
  if (!co_await server.Drain(After(settings.stop_grace)))
    LogInfo("cutting the requests that are left; clients can resume streams at another replica");
  // Tasks and the database's threads still use what is here.
  _exit(0);
}

}  // namespace

Result<> ServeApi(config::Config config) {
  TuneProcess();
  return RunLoop([&config](Executor executor) { return RunReplica(std::move(executor), &config); });
}

}  // namespace space::server
