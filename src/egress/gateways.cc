#include "egress/gateways.h"

#include <sys/socket.h>

#include "base/files.h"
#include "base/log.h"
#include "io/socket.h"

namespace space::egress {
namespace {

using What = gateway::Attach::What;

constexpr std::string_view kControlSocket = "control.sock";
constexpr Duration kTimeout = 30s;
constexpr Duration kLongestPause = 60s;
constexpr launcher::Limits kLimits = {
    .cpu_percent = 110, .memory_bytes = kGiB, .tasks = 1, .descriptors = 4096};

Async<> Attach(Caller* control, gateway::Attach request, std::vector<int> fds) {
  CO_TRY(co_await control->Call(request, After(kTimeout), std::move(fds)));
  co_return Ok();
}

}  // namespace

Gateways::Gateways(jail::Jails* jails, DialerKeeper* dialer, UpstreamRoots* roots,
                   tls::Authority root)
    : jails_(jails),
      dialer_(dialer),
      roots_(roots),
      root_(std::move(root)),
      tasks_(jails->executor()) {
  tasks_.Spawn(WatchDialer());
}

Gateways::KeptPtr Gateways::Keep(const VmId& vm) {
  KeptPtr& kept = kept_[vm];
  if (!kept) {
    kept = std::make_shared<Kept>();
    kept->vm = vm;
    tasks_.Spawn(Supervise(kept));
  }
  return kept;
}

Task<> Gateways::Prepare(VmId vm) {
  if (const auto found = kept_.find(vm); found != kept_.end()) {
    co_await found->second->changing.AwaitEarlier();
  } else {
    LogIfFailed(co_await Converge(Keep(vm)), vm.str(), " has no network");
  }
}

Task<> Gateways::Adopt(VmId vm) {
  const KeptPtr kept = Keep(vm);
  const Semaphore::Permit turn = co_await kept->changing.Acquire(kNever);
  kept->jail = std::make_shared<jail::Jail>(jails_, launcher::JailId{launcher::Role::kGateway, vm});
  if (const Result<> adopted = co_await Reconnect(kept.get()); !adopted) {
    LogInfo("replacing the gateway of ", vm.str(), ": ", adopted.error().message);
    co_await End(kept.get());
  }
  kept->changed.NotifyAll();
}

Async<> Gateways::Reconnect(Kept* kept) {
  CO_TRY(co_await kept->jail->Adopt());
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(kept->jail->Path(kControlSocket), SOCK_SEQPACKET));
  Caller& control = kept->control.emplace(jails_->executor(), std::move(socket));
  CO_TRY_ASSIGN(const gateway::Status status,
                co_await control.Call(gateway::GetStatus{}, After(5s)));
  if (status.version != gateway::kProtocolVersion || !status.has_datagrams)
    co_return MakeError(ErrorKind::kUnsupported, "it is of another version, or was not ready");
  kept->listening = status.has_listener;
  co_return Ok();
}

Async<> Gateways::Configure(VmId vm, gateway::Settings settings) {
  const auto found = kept_.find(vm);
  if (found == kept_.end()) co_return MakeError(ErrorKind::kConflict, "the sandbox has stopped");
  const KeptPtr kept = found->second;
  const bool open = settings.policy.AllowsAnything();
  kept->settings = open ? std::move(settings) : gateway::Settings{std::move(settings.policy)};
  // With no gateway, nothing is allowed already.
  if (!open && !kept->jail) co_return Ok();
  const Result<> enforced = co_await Converge(kept);
  if (enforced || !open) co_return Ok();
  co_return enforced.error().In("the sandbox has no network").As(ErrorKind::kUnavailable);
}

// Brings the process in line with kept->settings. The second try is with a new one.
Async<> Gateways::Converge(KeptPtr kept) {
  const Semaphore::Permit turn = co_await kept->changing.Acquire(kNever);
  Result<> outcome = Ok();
  for (int tries = 0; tries < 2 && !kept->removed; ++tries) {
    if (kept->control && kept->control->broken())
      LogWarning(kept->vm.str(), ": ", co_await End(kept.get()));
    outcome = kept->control ? Ok() : co_await Start(kept.get());
    if (outcome) outcome = co_await Send(kept.get());
    if (outcome) break;
    if (std::string ending = co_await End(kept.get()); outcome.error().Is(Caller::kGone))
      outcome.error().message = std::move(ending);
  }
  kept->changed.NotifyAll();
  co_return outcome;
}

Async<> Gateways::Start(Kept* kept) {
  CO_TRY_ASSIGN(const std::vector<Fd> sockets, co_await jails_->OpenNetwork(kept->vm, false));
  CO_TRY_ASSIGN(kept->jail, jails_->Create({launcher::Role::kGateway, kept->vm}));
  const std::string path = kept->jail->Path(kControlSocket);
  std::vector<Fd> fds;
  CO_TRY_ASSIGN(fds.emplace_back(), ListenUnix(path, SOCK_SEQPACKET));
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(path, SOCK_SEQPACKET));
  CO_TRY(co_await kept->jail->Start({"gateway"}, std::move(fds), kLimits, false));
  kept->blank = true;
  co_return co_await Attach(&kept->control.emplace(jails_->executor(), std::move(socket)),
                            {What::kDatagrams}, {sockets[0].get(), sockets[1].get()});
}

Async<> Gateways::Send(Kept* kept) {
  // A later Configure may replace them while this waits, and then has its own turn.
  const gateway::Settings settings = kept->settings;
  const bool open = settings.policy.AllowsAnything();
  if (kept->blank && !open && settings.policy.rules.empty()) co_return Ok();
  kept->blank = false;
  Caller* control = &*kept->control;
  if (lease_end_ != kNever)
    CO_TRY(co_await control->Call(gateway::Lease::Until(lease_end_), After(kTimeout)));
  if (open || kept->linked) {
    CO_TRY_ASSIGN(const Fd link, co_await dialer_->Admit(kept->vm, settings.policy, !kept->linked));
    if (link) CO_TRY(co_await Attach(control, {What::kDialer}, {link.get()}));
  }
  if (open) CO_TRY(co_await OpenUp(kept));
  CO_TRY_ASSIGN(const Fd file, MakeSealedFile("settings", wire::Encode(settings)));
  CO_TRY(co_await control->Call(gateway::Configure{}, After(kTimeout), {file.get()}));
  kept->listening = open;
  co_return Ok();
}

// Gives it what only a gateway that allows something needs.
Async<> Gateways::OpenUp(Kept* kept) {
  Caller* control = &*kept->control;
  if (!kept->linked) {
    CO_TRY_ASSIGN(const Fd* roots, co_await roots_->File());
    CO_TRY_ASSIGN(const tls::Authority own,
                  root_.Delegate(StrCat("space gateway ", kept->vm.uuid())));
    CO_TRY(co_await Attach(control, {What::kTrust, own.ToPem()}, {roots->get()}));
    kept->linked = true;
  }
  if (kept->listening) co_return Ok();
  CO_TRY_ASSIGN(const std::vector<Fd> sockets, co_await jails_->OpenNetwork(kept->vm, true));
  co_return co_await Attach(control, {What::kListener}, {sockets[0].get()});
}

Task<std::string> Gateways::End(Kept* kept) {
  kept->control.reset();
  kept->listening = kept->linked = false;
  const std::shared_ptr<jail::Jail> jail = kept->jail;
  std::string ending = jail ? co_await jail->Destroy() : "";
  kept->jail.reset();
  co_return ending;
}

Task<> Gateways::Supervise(KeptPtr kept) {
  co_await kept->changed.Wait(After(kTimeout));
  // A guest that keeps killing its gateway waits longer each time.
  for (Duration pause = 0ms; !kept->removed;) {
    const Deadline stable = After(kLongestPause);
    if (const std::shared_ptr<jail::Jail> jail = kept->jail) co_await jail->WaitForExit(kNever);
    if (Passed(stable)) pause = 0ms;
    if (!kept->removed) co_await kept->changed.Wait(After(pause));
    pause = std::clamp<Duration>(2 * pause, 100ms, kLongestPause);
    LogIfFailed(co_await Converge(kept), kept->vm.str(), " has no network");
  }
}

Task<> Gateways::WatchDialer() {
  while (co_await dialer_->lost.Wait(kNever)) tasks_.Spawn(Relink());
}

Task<> Gateways::Relink() {
  co_await Sleep(100ms);
  for (const auto& [vm, kept] : std::map(kept_)) {
    if (kept->linked) LogIfFailed(co_await Converge(kept), vm.str(), " has no network");
  }
}

void Gateways::SetLease(Deadline end) {
  lease_end_ = end;
  leasing_.Spawn(dialer_->SetLease(end));
  for (const auto& [vm, kept] : kept_) {
    if (!kept->blank) leasing_.Spawn(SendLease(vm));
  }
}

Task<> Gateways::SendLease(VmId vm) {
  std::ignore = co_await Call(std::move(vm), gateway::Lease::Until(lease_end_), After(1s));
}

Task<> Gateways::Remove(VmId vm) {
  const auto found = kept_.find(vm);
  if (found == kept_.end()) co_return;
  const KeptPtr kept = found->second;
  kept->removed = true;
  kept->changed.NotifyAll();
  const Semaphore::Permit turn = co_await kept->changing.Acquire(kNever);
  co_await End(kept.get());
  kept_.erase(vm);
}

Task<> Gateways::Close() {
  if (kept_.empty()) co_await dialer_->Stop();
}

}  // namespace space::egress
