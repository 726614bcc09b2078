// The gateways of one host's VMs: starting them, telling them their settings, and replacing any
// that ends. Whenever a gateway may not have the latest settings it is ended, and its guest has no
// network until the next one has them.
#pragma once

#include <map>

#include "egress/dialer_keeper.h"
#include "egress/trust.h"
#include "gateway/common/protocol.h"

namespace space::egress {

class Gateways {
 public:
  Gateways(jail::Jails* jails, DialerKeeper* dialer, UpstreamRoots* roots, tls::Authority root);

  const tls::Authority& interception_root() const { return root_; }
  DialerKeeper* dialer() const { return dialer_; }

  // Starts a gateway that allows nothing, or waits for the VM's existing one. If that fails, the VM
  // has no network, and Configure reports why.
  Task<> Prepare(VmId vm);
  // Takes over the gateway that an earlier server started. Configure must follow.
  Task<> Adopt(VmId vm);
  // Returns once the settings are enforced.
  Async<> Configure(VmId vm, gateway::Settings settings);
  // In a cluster, sets the time at which the gateways and the dialer stop all traffic, even if this
  // process has died. One that misses the update keeps an earlier time.
  void SetLease(Deadline end);
  // Waits until each gateway has the lease, or has failed to answer.
  Task<> AwaitLeaseSent() { return leasing_.Join(); }
  Task<> Remove(VmId vm);
  // Stops the dialer, unless some gateways are still running.
  Task<> Close();

  // Do not trust the reply: the guest may have taken over its gateway.
  template <typename Request>
  Async<typename Request::Reply> Call(VmId vm, Request request, Deadline deadline) {
    const auto found = by_vm_.find(vm);
    if (found == by_vm_.end() || !found->second->control)
      co_return MakeError(ErrorKind::kUnavailable, "the sandbox's gateway is not running");
    co_return co_await found->second->control->Call(request, deadline);
  }

 private:
  struct Gateway {
    VmId vm;
    gateway::Settings settings;
    Semaphore changing{1};
    Condition changed;
    bool removed = false;

    // The rest describes the current process.
    std::shared_ptr<jail::Jail> jail;
    std::optional<Caller> control;
    bool blank = false;  // It has never been given settings.
    bool listening = false;
    bool linked = false;  // It has this server's dialer and certificates.
  };
  using GatewayPtr = std::shared_ptr<Gateway>;

  GatewayPtr FindOrAdd(const VmId& vm);
  Async<> Converge(GatewayPtr entry);
  Async<> Start(Gateway* entry);
  Async<> Reconnect(Gateway* entry);
  Async<> Send(Gateway* entry);
  Async<> OpenUp(Gateway* entry);
  static Task<std::string> End(Gateway* entry);
  Task<> Supervise(GatewayPtr entry);
  Task<> WatchDialer();
  Task<> Relink();
  Task<> SendLease(VmId vm);

  jail::Jails* jails_;
  DialerKeeper* dialer_;
  UpstreamRoots* roots_;
  tls::Authority root_;
  std::map<VmId, GatewayPtr> by_vm_;
  Deadline lease_end_ = kNever;
  TaskGroup leasing_{jails_->executor()};
  TaskGroup tasks_;
};

}  // namespace space::egress
