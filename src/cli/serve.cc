// `space serve`: does what needs root, gives root up, and wires the server together.
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "api/e2b/front.h"
#include "api/native/api.h"
#include "api/preview/front.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/data_directory.h"
#include "cli/host.h"
#include "cli/setup.h"
#include "launcher/launcher.h"
#include "store/migrations.h"
#include "store/sqlite.h"
#include "tls/acceptor.h"
#include "vmm/runtimes.h"

namespace space::cli {
namespace {

constexpr uint16_t kDefaultPort = 7878;
constexpr Duration kHousekeepingInterval = 10min;
// The state directory, as the confined server sees it.
constexpr std::string_view kState = "/state";

// What the server takes along from its time as root.
struct Inheritance {
  Config config;
  std::string url;
  std::string api_key;
  RuntimeChoice choice;
  sandbox::Templates templates;
  std::shared_ptr<tls::Acceptor> tls;
  std::string system_roots;
  Fd listener;
  Fd launcher;
  Fd signals;
};

Result<Fd> Listen(const Config& config) {
  if (config.listen) return ListenTcp(*config.listen);
  // Several data directories can be served with no settings: `space env` tells where.
  Result<Fd> listener = ListenTcp({"127.0.0.1", kDefaultPort});
  return listener ? std::move(listener) : ListenTcp({"127.0.0.1", 0});
}

Result<std::string> UrlOf(const Fd& listener, bool tls_required) {
  TRY_ASSIGN(HostPort address, LocalAddress(listener.get()));
  const bool everywhere = address.host == "0.0.0.0" || address.host == "::";
  if (!address.host.starts_with("127.") && address.host != "::1") {
    if (!tls_required) {
      LogWarning(
          "listening beyond loopback without tls.required: keys may cross the network in the "
          "clear");
    } else if (!everywhere) {
      return MakeError(ErrorKind::kInvalid,
                       "the CLI reaches the server by plain HTTP on loopback, so "
                       "with tls.required it must listen on 0.0.0.0, [::] or a loopback address");
    }
  }
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  return "http://" + address.ToString();
}

// Its root is not the one that guests trust, and no gateway ever holds it.
Result<std::shared_ptr<tls::Acceptor>> OpenTls(const Config& config, const DataDirectory& data) {
  if (config.tls.certificate.empty()) {
    return tls::Acceptor::WithOwnRoot(data.Path("tls-root.key"), data.Path("tls-root.pem"),
                                      {config.e2b.domain, config.preview_domain});
  }
  TRY_ASSIGN(const std::string chain, ReadFile(config.tls.certificate));
  TRY_ASSIGN(const std::string key, ReadFile(config.tls.key));
  auto acceptor = tls::Acceptor::FromPem(chain, key);
  if (!acceptor) return acceptor.error().In("tls.certificate and tls.key");
  return acceptor;
}

// A directory that was restored from a backup, or served under another vm.uid_base, changes hands.
Result<> HandOver(const std::string& directory, uid_t owner) {
  TRY(MakeDirectories(directory, 0700));
  struct stat status{};
  TRY(CheckSystem(stat(directory.c_str(), &status), directory));
  if (status.st_uid == owner) return Ok();
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    // The files in there may be the cache's own, and anyone can read them.
    if (at.depth() == 0 && at->path().filename() == "images") at.disable_recursion_pending();
    TRY(CheckSystem(lchown(at->path().c_str(), owner, owner), "handing over ",
                    at->path().native()));
  }
  return CheckSystem(chown(directory.c_str(), owner, owner), "handing over ", directory);
}

Result<> Confine(const std::string& state, uid_t uid_base, const sandbox::Templates& templates) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  umask(077);
  std::vector<launcher::Bind> binds = {
      {state, std::string(kState), launcher::Bind::Access::kWrite}};
  const uid_t uid = geteuid() == 0 ? uid_base : geteuid();
  TRY(geteuid() == 0 ? HandOver(state, uid) : MakeDirectories(state, 0700));
  sandbox::TemplateFiles::LinkImages(state, templates);
  if (const gid_t gid = getegid(); geteuid() != 0) {
    TRY(CheckSystem(unshare(CLONE_NEWUSER), "making a user namespace"));
    TRY(launcher::MapIds({uid, gid}, {uid, gid}));
    // A new /proc would need a new pid namespace. From in here, the user's other processes are
    // closed.
    binds.push_back({"/proc", "/proc"});
  }
  TRY(launcher::EnterRoot(binds));
  return launcher::DropPrivileges(uid);
}

// Apart from the database, so that a copy of the database grants nothing.
Result<std::string> ReadOrMakeKey(std::string_view name) {
  const std::string path = JoinPath(kState, name);
  if (!Exists(path)) TRY(ReplaceFile(path, RandomBytes(32), 0600));
  TRY_ASSIGN(std::string key, ReadFile(path));
  if (key.size() != 32)
    return MakeError(ErrorKind::kInvalid, "state/", name, " is damaged; restore it from a backup");
  return key;
}

Task<> KeepHouse(api::Services services) {
  for (;;) {
    LogIfFailed(co_await services.idempotency->ForgetExpired(), "forgetting idempotency keys");
    LogIfFailed(co_await services.sandboxes->ForgetOldOperations(), "forgetting operations");
    LogIfFailed(co_await services.sandboxes->checkpoints().ThinAll(), "thinning checkpoints");
    LogIfFailed(co_await services.sessions->ForgetExpired(), "forgetting sessions");
    LogIfFailed(co_await services.network_logs->table().ForgetOld(), "forgetting network logs");
    LogIfFailed(co_await services.builds->ForgetOld(), "forgetting builds");
    co_await Sleep(kHousekeepingInterval);
  }
}

Async<> RunServer(Executor executor, Inheritance* from) {
  const Config& config = from->config;
  CO_TRY_ASSIGN(const auto database, store::OpenSqlite(JoinPath(kState, "space.db")));
  CO_TRY(co_await store::Migrate(database.get()));
  store::KeyTable api_keys(database.get());
  CO_TRY(co_await api_keys.SetKey("default", "local", std::exchange(from->api_key, {})));
  CO_TRY_ASSIGN(std::string signing_key, ReadOrMakeKey("signing-key"));
  CO_TRY_ASSIGN(std::string secrets_key, ReadOrMakeKey("secrets-key"));
  // It signs nothing but the authorities of gateways, and only guests trust it.
  CO_TRY_ASSIGN(tls::Authority root,
                tls::Authority::ReadOrMakeRoot(JoinPath(kState, "interception-root.pem"),
                                               "space interception root"));
  CO_TRY_ASSIGN(const HostPort address, LocalAddress(from->listener.get()));

  vmm::Jails jails(executor, std::move(from->launcher), JoinPath(kState, "vms"));
  CO_TRY_ASSIGN(const auto monitor, co_await vmm::OpenVmm(&jails, &from->choice.settings));
  dialer::Settings dialling = config.egress.dialer;
  dialling.api_port = address.port;
  egress::DialerKeeper dialer(&jails, std::move(dialling));
  egress::UpstreamRoots roots(&jails.threads(), std::move(from->system_roots),
                              config.egress.extra_roots);
  egress::Gateways gateways(&jails, &dialer, &roots, std::move(root));
  egress::SecretSources sources(config.egress.sources, &jails, &dialer, &roots);
  egress::Secrets secrets(database.get(), std::move(secrets_key), &sources);
  egress::NetworkLogs network_logs(executor, database.get(), &gateways,
                                   config.egress.log_retention);
  egress::Networks networks(executor, &gateways, &secrets, &network_logs, config.egress.profiles);

  keys::DataKeys data_keys(
      database.get(), &jails, {&dialer, &roots},
      {config.keys, static_cast<uint32_t>(config.egress.sources.size()), JoinPath(kState, "keys")});
  CO_TRY(co_await data_keys.Open());
  CO_TRY_ASSIGN(const auto chunks, snapshot::OpenDirectoryStore(JoinPath(kState, "chunks")));
  sandbox::Worker worker(&jails, monitor.get(), std::move(from->templates), &gateways, chunks.get(),
                         std::string(kState), config.worker);
  sandbox::Sandboxes sandboxes(executor, database.get(), &worker, &networks, &data_keys,
                               {config.capacity, config.substitute_runtime, config.checkpoints,
                                JoinPath(kState, "volumes"), config.queueing});
  image::Builds builds(executor, database.get(), &sandboxes, &worker, &secrets, std::string(kState),
                       config.builds);
  sandbox::Sessions sessions(database.get(), &sandboxes);
  api::Idempotency idempotency(database.get());
  const api::Signer signer(std::move(signing_key));
  sandbox::Ports ports(database.get(), &sandboxes);
  const api::preview::Hosts preview_hosts(config.preview_domain, address.port,
                                          config.tls.is_required());
  const api::Services services{&api_keys,     &worker,    &sandboxes,     &sessions, &idempotency,
                               &signer,       &ports,     &preview_hosts, &secrets,  &networks,
                               &network_logs, &data_keys, &builds};
  api::native::Api api(services);
  api::e2b::Front e2b(executor, services, config.e2b, &api);
  api::preview::Front front(services, &e2b);
  http::Server server(executor, std::move(from->listener), &front, config.http);
  server.OfferTls(from->tls, config.tls.is_required());

  Result<> outcome = co_await sandboxes.Recover();
  if (outcome) outcome = co_await builds.Recover();
  TaskGroup housekeeping(executor);
  if (outcome) {
    housekeeping.Spawn(KeepHouse(services));
    server.Start();
    LogInfo("using ", from->choice.Describe(), " (", monitor->runtime().version,
            "): ", from->choice.reason);
    LogInfo("listening on ", from->url);
    AsyncFd signals(executor, std::move(from->signals));
    if ((co_await NextSignal(&signals)).value_or(0) == SIGCHLD) {
      outcome = MakeError(ErrorKind::kInternal, "the launcher has exited; start the server again");
    }
    server.StopAccepting();
    co_await sandboxes.volumes().Close();
    co_await worker.Close();
    LogInfo("stopping, and leaving ", sandboxes.Used().sandboxes, " sandboxes for the next server");
  }
  // Stopping is a crash with an empty pool: what is under way is stored, and the next server
  // finishes it. So there is one way down, and it is the one that recovery is tested for.
  if (!outcome) Notify(outcome.error().message);
  _exit(outcome ? 0 : 1);
}

}  // namespace

Result<int> Serve(const Arguments& arguments) {
  const DataDirectory data(arguments.data_directory);
  Inheritance kept;
  TRY_ASSIGN(kept.config, LoadConfig(arguments.config, data.path()));
  if (!arguments.listen.empty()) {
    TRY_ASSIGN(kept.config.listen, HostPort::Parse(arguments.listen));
  }

  TRY_ASSIGN(const Fd lock, data.Lock());
  TRY_ASSIGN(kept.api_key, data.ReadOrMakeKey());
  // Clients that come early wait in the listener's queue.
  TRY_ASSIGN(kept.listener, Listen(kept.config));
  TRY_ASSIGN(kept.url, UrlOf(kept.listener, kept.config.tls.is_required()));
  TRY_ASSIGN(kept.tls, OpenTls(kept.config, data));
  TRY_ASSIGN(const HostPort address, LocalAddress(kept.listener.get()));
  if (kept.config.e2b.port == 0) kept.config.e2b.port = address.port;
  // A full disk must not keep the server from starting.
  LogIfFailed(data.AnnounceDomain(kept.config.e2b.Authority()), "writing server.domain");
  TRY(DataDirectory::Announce(lock, kept.url));

  const image::BaseImage base(CacheDirectory());
  TRY(base.Build(false));
  TRY_ASSIGN(kept.templates, OpenTemplates(kept.config.worker.default_shape));
  TRY_ASSIGN(kept.choice, ChooseRuntime(kept.config, base, false));
  TRY_ASSIGN(const launcher::JailSettings jail, JailsFor(kept.config, kept.choice.settings));
  kept.system_roots = ReadFile("/etc/ssl/certs/ca-certificates.crt").value_or("");
  // A launcher that is merely stopped has not exited.
  const struct sigaction only_exits{.sa_flags = SA_NOCLDSTOP};
  sigaction(SIGCHLD, &only_exits, nullptr);
  TRY_ASSIGN(kept.signals, CatchSignals({SIGINT, SIGTERM, SIGCHLD}));
  TRY_ASSIGN(launcher::Forked forked, launcher::ForkLauncher(data.Instance(), jail, lock.get()));
  kept.launcher = std::move(forked.socket);

  TRY(Confine(data.Path("state"), kept.config.uid_base, kept.templates));
  // Otherwise each chunk of a transfer is given back to the kernel, and faulted in again.
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 8 * kMiB);
  TRY(RunLoop([&](Executor executor) { return RunServer(std::move(executor), &kept); }));
  return 0;
}

}  // namespace space::cli
