// A host that runs sandboxes: does what needs root, and gives root up.
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/files.h"
#include "base/log.h"
#include "image/builtin_templates.h"
#include "launcher/launcher.h"
#include "server/run_host.h"
#include "server/serve.h"
#include "term/terminal.h"
#include "worker/stores.h"

namespace space::server {
namespace {

Result<Fd> Listen(const config::Config& config) {
  if (config.listen) return ListenTcp(*config.listen);
  // Several data directories can be served with no settings: `space env` tells where.
  Result<Fd> listener = ListenTcp({"127.0.0.1", kDefaultPort});
  return listener ? std::move(listener) : ListenTcp({"127.0.0.1", 0});
}

Result<std::string> UrlOf(const Fd& listener, bool tls_required) {
  TRY_ASSIGN(HostPort address, LocalAddress(listener.get()));
  const bool everywhere = address.host == "0.0.0.0" || address.host == "::";
  if (!IsLoopback(address)) {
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

// The API's root is not the one that guests trust, and no gateway ever holds it.
Result<std::shared_ptr<tls::Acceptor>> OpenTls(const config::Config& config,
                                               const config::DataDirectory& data) {
  if (config.tls.certificate.empty()) {
    return tls::Acceptor::WithOwnRoot(data.Path("tls-root.key"), data.Path("tls-root.pem"),
                                      {config.e2b.domain, config.preview_domain});
  }
  return OpenOperatorsTls(config.tls);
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
    // The files in there may be hard links into the image cache, and anyone can read them.
    if (at.depth() == 0 && at->path().filename() == "images") at.disable_recursion_pending();
    TRY(CheckSystem(lchown(at->path().c_str(), owner, owner), "handing over ",
                    at->path().native()));
  }
  // The directory is last, so that the next start finishes what this one could not.
  if (error) return ErrnoError(error.value(), StrCat("handing over ", directory));
  return CheckSystem(chown(directory.c_str(), owner, owner), "handing over ", directory);
}

Result<> Confine(const std::string& state, uid_t uid_base,
                 const runtime::BuiltinTemplates& templates, std::vector<launcher::Bind> binds) {
  TuneProcess();
  umask(077);
  binds.push_back({state, std::string(config::kState), launcher::Bind::Access::kWrite});
  const uid_t uid = geteuid() == 0 ? uid_base : geteuid();
  TRY(geteuid() == 0 ? HandOver(state, uid) : MakeDirectories(state, 0700));
  host::TemplateFiles::LinkImages(state, templates);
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

// Every built-in template, with its image open if `space setup` has built it.
Result<runtime::BuiltinTemplates> OpenTemplates(Shape base_shape) {
  runtime::BuiltinTemplates templates;
  for (image::BuiltinTemplate& each :
       image::FindBuiltinTemplates(config::CacheDirectory(), base_shape)) {
    if (each.image.IsBuilt()) {
      Result<runtime::GuestImage> opened = OpenGuestImage(each.image);
      if (!opened) return opened.error().In(StrCat("opening the image of ", each.spec.name));
      each.spec.digest = opened->digest;
      each.spec.image = std::make_shared<const runtime::GuestImage>(std::move(*opened));
    }
    templates.Add(std::move(each.spec));
  }
  return templates;
}

}  // namespace

Result<> ServeHost(config::Config config, const config::DataDirectory& data, bool as_worker) {
  StartupResources kept{.config = std::move(config)};
  TRY_ASSIGN(kept.lock, data.Lock());
  const Fd& lock = kept.lock;
  // Clients that come early wait in the listener's queue.
  TRY_ASSIGN(kept.listener, Listen(kept.config));
  if (as_worker) {
    TRY_ASSIGN(kept.identity, worker::PrepareWorker(kept.config, kept.listener));
    kept.api_key = kept.identity->secrets.api_key;
    kept.url = "http://" + kept.identity->address;
  } else {
    TRY_ASSIGN(kept.api_key, data.ReadOrMakeKey());
    TRY_ASSIGN(kept.url, UrlOf(kept.listener, kept.config.tls.is_required()));
    TRY_ASSIGN(kept.tls, OpenTls(kept.config, data));
  }
  TRY_ASSIGN(const HostPort address, LocalAddress(kept.listener.get()));
  if (kept.config.e2b.port == 0) kept.config.e2b.port = address.port;
  // A full disk must not keep the server from starting.
  LogIfFailed(data.AnnounceDomain(kept.config.e2b.Authority()), "writing server.domain");
  TRY(config::DataDirectory::Announce(lock, kept.url));

  const image::BaseImage base(config::CacheDirectory());
  TRY(base.Build(false));
  TRY_ASSIGN(kept.templates, OpenTemplates(kept.config.worker.default_shape));
  TRY_ASSIGN(kept.choice, ChooseRuntime(kept.config, base, false));
  TRY_ASSIGN(const launcher::JailSettings jail, JailsFor(kept.config, kept.choice.settings));
  kept.system_roots = ReadFile("/etc/ssl/certs/ca-certificates.crt").value_or("");
  // A launcher that is merely stopped has not exited.
  const struct sigaction only_exits{.sa_flags = SA_NOCLDSTOP};
  sigaction(SIGCHLD, &only_exits, nullptr);
  TRY_ASSIGN(kept.signals, term::CatchSignals({SIGINT, SIGTERM, SIGPWR, SIGCHLD}));
  TRY_ASSIGN(launcher::Forked forked, launcher::ForkLauncher(data.Instance(), jail, lock.get()));
  kept.launcher = std::move(forked.socket);
  TRY_ASSIGN(const std::string guest_program, GuestProgram());
  TRY_ASSIGN(kept.guest_program, Open(guest_program, O_RDONLY));

  std::vector<launcher::Bind> binds;
  if (as_worker) {
    TRY_ASSIGN(binds, worker::PrepareStores(kept.config.cluster));
  }
  TRY(Confine(data.Path("state"), kept.config.uid_base, kept.templates, std::move(binds)));
  return RunLoop([&](Executor executor) { return RunHost(std::move(executor), &kept); });
}

}  // namespace space::server
