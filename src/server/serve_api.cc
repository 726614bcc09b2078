// An API replica: wires it together, and runs it.
#include <unistd.h>

#include <csignal>

#include "api/observer.h"
#include "api/probes.h"
#include "api/relay/replica.h"
#include "api/web_console.h"
#include "base/files.h"
#include "base/log.h"
#include "cluster/shared_secrets.h"
#include "db/postgres.h"
#include "server/serve.h"
#include "term/terminal.h"

namespace space::server {
namespace {

// A sandbox's ports may have a / or a /metrics of their own.
class Front final : public http::Handler {
 public:
  Front(const api::relay::Domains* domains, http::Handler* probes, http::Handler* replica)
      : domains_(domains), probes_(probes), replica_(replica) {}

  Task<> Handle(http::Exchange* exchange) override {
    const http::Head& request = exchange->request();
    const bool ours = api::WebConsole::Serves(request)
                          ? SubjectOf(request, *domains_).dialect == api::relay::Dialect::kNative
                          : api::IsProbe(request) && SubjectOf(request, *domains_).id.empty();
    return (ours ? probes_ : replica_)->Handle(exchange);
  }
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    return replica_->Refuse(exchange, std::move(error));
  }

 private:
  const api::relay::Domains* domains_;
  http::Handler* probes_;
  http::Handler* replica_;
};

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
  api::relay::Router router(database.get(), &roster, api::Signer(secrets.signing_key),
                            config->worker.default_shape);
  const api::relay::Domains domains{api::preview::Hosts(config->preview_domain, address.port),
                                    config->e2b.domain};
  api::relay::Replica replica({&router, &roster, peers.get(), domains});
  api::Metrics metrics;
  metrics.AddGauge("space_workers", "Workers whose lease holds, as this replica last read them.",
                   [&roster] { return static_cast<double>(roster.live()); });
  api::WebConsole console(&replica);
  api::Probes probes(&metrics, config->operations.metrics_token, &console);
  // A later outage of the database is the same for all replicas, so it takes none out of service.
  probes.Require([&roster]() -> Result<> {
    if (roster.loaded()) return Ok();
    return MakeError(ErrorKind::kUnavailable,
                     "the table of workers has not been read yet; the first worker makes it");
  });
  Front front(&domains, &probes, &replica);
  api::Observer observer(&metrics, nullptr, config->operations, &front);
  http::Server server(executor, std::move(listener), &observer, config->http);
  server.OfferTls(tls, config->tls.is_required());

  TaskGroup(executor).Spawn(roster.Keep());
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
  RaiseDescriptorLimit();
  KeepFreedMemory();
  return RunLoop([&config](Executor executor) { return RunReplica(std::move(executor), &config); });
}

}  // namespace space::server
