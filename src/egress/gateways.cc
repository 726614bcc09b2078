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
  co_return (co_await control->Call(request, After(kTimeout), std::move(fds))).status();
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

Gateways::GatewayPtr Gateways::FindOrAdd(const VmId& vm) {
  GatewayPtr& entry = by_vm_[vm];
  if (!entry) {
    entry = std::make_shared<Gateway>();
    entry->vm = vm;
    tasks_.Spawn(Supervise(entry));
  }
  return entry;
}

Task<> Gateways::Prepare(VmId vm) {
  if (const auto found = by_vm_.find(vm); found != by_vm_.end()) {
    co_await found->second->changing.AwaitEarlier();
  } else {
    LogIfFailed(co_await Converge(FindOrAdd(vm)), vm.str(), " has no network");
  }
}

Task<> Gateways::Adopt(VmId vm) {
  const GatewayPtr entry = FindOrAdd(vm);
  const Semaphore::Permit lock = co_await entry->changing.Acquire(kNever);
  entry->jail =
      std::make_shared<jail::Jail>(jails_, launcher::JailId{launcher::Role::kGateway, vm});
  if (const Result<> adopted = co_await Reconnect(entry.get()); !adopted) {
    LogInfo("replacing the gateway of ", vm.str(), ": ", adopted.error().message);
    co_await End(entry.get());
  }
  entry->changed.NotifyAll();
}

Async<> Gateways::Reconnect(Gateway* entry) {
  CO_TRY(co_await entry->jail->Adopt());
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(entry->jail->Path(kControlSocket), SOCK_SEQPACKET));
  Caller& control = entry->control.emplace(jails_->executor(), std::move(socket));
  CO_TRY_ASSIGN(const gateway::Status status,
                co_await control.Call(gateway::GetStatus{}, After(5s)));
  if (status.version != gateway::kProtocolVersion || !status.has_datagrams)
    co_return MakeError(ErrorKind::kUnsupported, "it is of another version, or was not ready");
  entry->listening = status.has_listener;
  co_return Ok();
}

Async<> Gateways::Configure(VmId vm, gateway::Settings settings) {
  const auto found = by_vm_.find(vm);
  if (found == by_vm_.end()) co_return MakeError(ErrorKind::kConflict, "the sandbox has stopped");
  const GatewayPtr entry = found->second;
  const bool open = settings.policy.AllowsAnything();
  entry->settings = open ? std::move(settings) : gateway::Settings{std::move(settings.policy)};
  // With no gateway, nothing is allowed already.
  if (!open && !entry->jail) co_return Ok();
  const Result<> enforced = co_await Converge(entry);
  if (enforced || !open) co_return Ok();
  co_return enforced.error().In("the sandbox has no network").As(ErrorKind::kUnavailable);
}

// Makes the gateway enforce its current settings. The second try starts a new process.
Async<> Gateways::Converge(GatewayPtr entry) {
  const Semaphore::Permit lock = co_await entry->changing.Acquire(kNever);
  Result<> outcome = Ok();
  for (int tries = 0; tries < 2 && !entry->removed; ++tries) {
    if (entry->control && entry->control->broken())
      LogWarning(entry->vm.str(), ": ", co_await End(entry.get()));
    outcome = entry->control ? Ok() : co_await Start(entry.get());
    if (outcome) outcome = co_await Send(entry.get());
    if (outcome) break;
    if (std::string ending = co_await End(entry.get()); outcome.error().Is(Caller::kGone))
      outcome.error().message = std::move(ending);
  }
  entry->changed.NotifyAll();
  co_return outcome;
}

Async<> Gateways::Start(Gateway* entry) {
  CO_TRY_ASSIGN(const std::vector<Fd> sockets, co_await jails_->OpenNetwork(entry->vm, false));
  CO_TRY_ASSIGN(entry->jail, jails_->Create({launcher::Role::kGateway, entry->vm}));
  const std::string path = entry->jail->Path(kControlSocket);
  std::vector<Fd> fds;
  CO_TRY_ASSIGN(fds.emplace_back(), ListenUnix(path, SOCK_SEQPACKET));
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(path, SOCK_SEQPACKET));
  CO_TRY(co_await entry->jail->Start({"gateway"}, std::move(fds), kLimits, false));
  entry->blank = true;
  co_return co_await Attach(&entry->control.emplace(jails_->executor(), std::move(socket)),
                            {What::kDatagrams}, {sockets[0].get(), sockets[1].get()});
}

Async<> Gateways::Send(Gateway* entry) {
  // A copy: a later Configure may replace the settings while this waits, and then sends its own.
  const gateway::Settings settings = entry->settings;
  const bool open = settings.policy.AllowsAnything();
  if (entry->blank && !open && settings.policy.rules.empty()) co_return Ok();
  entry->blank = false;
  Caller* control = &*entry->control;
  if (lease_end_ != kNever)
    CO_TRY(co_await control->Call(gateway::Lease::Until(lease_end_), After(kTimeout)));
  if (open || entry->linked) {
    CO_TRY_ASSIGN(const Fd link,
                  co_await dialer_->Admit(entry->vm, settings.policy, !entry->linked));
    if (link) CO_TRY(co_await Attach(control, {What::kDialer}, {link.get()}));
  }
  if (open) CO_TRY(co_await OpenUp(entry));
  CO_TRY_ASSIGN(const Fd file, MakeSealedFile("settings", wire::Encode(settings)));
  CO_TRY(co_await control->Call(gateway::Configure{}, After(kTimeout), {file.get()}));
  entry->listening = open;
  co_return Ok();
}

// Sends the certificates and the listener, which a gateway needs only if it allows some traffic.
Async<> Gateways::OpenUp(Gateway* entry) {
  Caller* control = &*entry->control;
  if (!entry->linked) {
    CO_TRY_ASSIGN(const Fd* roots, co_await roots_->File());
    CO_TRY_ASSIGN(const tls::Authority own,
                  root_.Delegate(StrCat("space gateway ", entry->vm.uuid())));
    CO_TRY(co_await Attach(control, {What::kTrust, own.ToPem()}, {roots->get()}));
    entry->linked = true;
  }
  if (entry->listening) co_return Ok();
  CO_TRY_ASSIGN(const std::vector<Fd> sockets, co_await jails_->OpenNetwork(entry->vm, true));
  co_return co_await Attach(control, {What::kListener}, {sockets[0].get()});
}

Task<std::string> Gateways::End(Gateway* entry) {
  entry->control.reset();
  entry->listening = entry->linked = false;
  const std::shared_ptr<jail::Jail> jail = entry->jail;
  std::string ending = jail ? co_await jail->Destroy() : "";
  entry->jail.reset();
  co_return ending;
}

Task<> Gateways::Supervise(GatewayPtr entry) {
  co_await entry->changed.Wait(After(kTimeout));
  // A guest that keeps killing its gateway waits longer each time.
  for (Duration pause = 0ms; !entry->removed;) {
    const Deadline stable = After(kLongestPause);
    if (const std::shared_ptr<jail::Jail> jail = entry->jail) co_await jail->WaitForExit(kNever);
    if (Passed(stable)) pause = 0ms;
    if (!entry->removed) co_await entry->changed.Wait(After(pause));
    pause = std::clamp<Duration>(2 * pause, 100ms, kLongestPause);
    LogIfFailed(co_await Converge(entry), entry->vm.str(), " has no network");
  }
}

Task<> Gateways::WatchDialer() {
  while (co_await dialer_->lost.Wait(kNever)) tasks_.Spawn(Relink());
}

Task<> Gateways::Relink() {
  co_await Sleep(100ms);
  for (const auto& [vm, entry] : std::map(by_vm_)) {
    if (entry->linked) LogIfFailed(co_await Converge(entry), vm.str(), " has no network");
  }
}

void Gateways::SetLease(Deadline end) {
  lease_end_ = end;
  leasing_.Spawn(dialer_->SetLease(end));
  for (const auto& [vm, entry] : by_vm_) {
    if (!entry->blank) leasing_.Spawn(SendLease(vm));
  }
}

Task<> Gateways::SendLease(VmId vm) {
  std::ignore = co_await Call(std::move(vm), gateway::Lease::Until(lease_end_), After(1s));
}

Task<> Gateways::Remove(VmId vm) {
  const auto found = by_vm_.find(vm);
  if (found == by_vm_.end()) co_return;
  const GatewayPtr entry = found->second;
  entry->removed = true;
  entry->changed.NotifyAll();
  const Semaphore::Permit lock = co_await entry->changing.Acquire(kNever);
  co_await End(entry.get());
  by_vm_.erase(vm);
}

Task<> Gateways::Close() {
  dialer_->closing = true;
  if (by_vm_.empty()) co_await dialer_->Stop();
}

}  // namespace space::egress
