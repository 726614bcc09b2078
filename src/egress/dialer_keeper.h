// Keeps the host's dialer running.
#pragma once

#include "dialer/protocol.h"
#include "io/link.h"
#include "jail/jails.h"

namespace space::egress {

class DialerKeeper {
 public:
  DialerKeeper(jail::Jails* jails, dialer::Settings settings)
      : jails_(jails), settings_(std::move(settings)), watchers_(jails->executor()) {}

  // Each starts a dialer if none runs.

  // Sets a sandbox's policy. Returns the gateway's end of a new link, if `relink` or if the dialer
  // has none.
  Async<Fd> Admit(VmId vm, policy::Policy policy, bool relink);
  // Connects for the server itself.
  Async<Fd> Connect(dialer::DialForServer to);
  Async<> Approve(dialer::Approve approval);

  // See dialer::Lease. The running dialer has it when the task ends, and later dialers get it too.
  Task<> SetLease(Deadline end);
  Task<> Stop();

  // Notified when a dialer has ended by itself. The next one knows no sandbox.
  Condition lost;
  bool closing = false;  // The server is ending, so the end of its dialer is no loss.

 private:
  Async<std::shared_ptr<Caller>> Running();
  Task<> SendLease();
  Task<> Watch(std::shared_ptr<jail::Jail> jail);

  jail::Jails* jails_;
  dialer::Settings settings_;
  std::shared_ptr<jail::Jail> jail_;
  std::shared_ptr<Caller> control_;
  Deadline lease_end_ = kNever;
  Semaphore starting_{1};
  TaskGroup watchers_;
};

}  // namespace space::egress
