// The gateways of one host's VMs: starting them, telling them their settings, and replacing any
// that ends. Whenever a gateway may not have the latest settings it is ended, and its guest has no
// network until the next one has them.
#pragma once

#include <map>

#include "egress/dialer_keeper.h"
#include "egress/trust.h"
#include "gateway/protocol.h"

namespace space::egress {

class Gateways {
 public:
  Gateways(jail::Jails* jails, DialerKeeper* dialer, UpstreamRoots* roots, tls::Authority root);

  const tls::Authority& interception_root() const { return root_; }

  // Starts one that allows nothing, or waits for the one that the VM has. A VM can do without:
  // it then has no network, and Configure says why.
  Task<> Prepare(VmId vm);
  // Takes over the one that an earlier server started. Configure must follow.
  Task<> Adopt(VmId vm);
  // Returns once they are enforced.
  Async<> Configure(VmId vm, gateway::Settings settings);
  // In a cluster: when every gateway and the dialer end all traffic, whatever becomes of this
  // process. One that misses it goes by an earlier end.
  void SetLease(Deadline end);
  // Until each gateway has it, or has failed to answer.
  Task<> AwaitLeaseSent() { return leasing_.Join(); }
  Task<> Remove(VmId vm);
  // Leaves the dialer running only for gateways that are left.
  Task<> Close();

  // Its reply is as hostile as its guest.
  template <typename Request>
  Async<typename Request::Reply> Call(VmId vm, Request request, Deadline deadline) {
    const auto found = kept_.find(vm);
    if (found == kept_.end() || !found->second->control)
      co_return MakeError(ErrorKind::kUnavailable, "the sandbox's gateway is not running");
    co_return co_await found->second->control->Call(request, deadline);
  }

 private:
  struct Kept {
    VmId vm;
    gateway::Settings settings;
    Semaphore changing{1};
    Condition changed;
    bool removed = false;

    // Of the process that runs now.
    std::shared_ptr<jail::Jail> jail;
    std::optional<Caller> control;
    bool blank = false;  // It has never been given settings.
    bool listening = false;
    bool linked = false;  // It has this server's dialer and certificates.
  };
  using KeptPtr = std::shared_ptr<Kept>;

  KeptPtr Keep(const VmId& vm);
  Async<> Converge(KeptPtr kept);
  Async<> Start(Kept* kept);
  Async<> Reconnect(Kept* kept);
  Async<> Send(Kept* kept);
  Async<> OpenUp(Kept* kept);
  static Task<std::string> End(Kept* kept);
  Task<> Supervise(KeptPtr kept);
  Task<> WatchDialer();
  Task<> Relink();
  Task<> SendLease(VmId vm);

  jail::Jails* jails_;
  DialerKeeper* dialer_;
  UpstreamRoots* roots_;
  tls::Authority root_;
  std::map<VmId, KeptPtr> kept_;
  Deadline lease_end_ = kNever;
  TaskGroup leasing_{jails_->executor()};
  TaskGroup tasks_;
};

}  // namespace space::egress
