#include "egress/dialer_keeper.h"

#include <sys/socket.h>

#include "base/files.h"
#include "base/log.h"

namespace space::egress {
namespace {

constexpr Duration kDialerTimeout = 30s;
constexpr launcher::Limits kDialerLimits = {
    .cpu_percent = 200, .memory_bytes = kGiB, .tasks = 1, .descriptors = 65536};

}  // namespace

Async<std::shared_ptr<Caller>> DialerKeeper::Running() {
  const Semaphore::Permit lock = co_await starting_.Acquire(kNever);
  if (control_ && !control_->broken()) co_return control_;
  co_await Stop();
  CO_TRY_ASSIGN(jail_, jails_->Create({launcher::Role::kDialer}));
  CO_TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
  std::vector<Fd> fds;
  fds.push_back(std::move(ends.second));
  CO_TRY(co_await jail_->Start({"dialer"}, std::move(fds), kDialerLimits, false));
  const auto control = std::make_shared<Caller>(jails_->executor(), std::move(ends.first));
  Result<dialer::Done> set = co_await control->Call(settings_, After(kDialerTimeout));
  if (set && lease_end_ != kNever)
    set = co_await control->Call(dialer::Lease::Until(lease_end_), After(kDialerTimeout));
  if (!set)
    co_return MakeError(ErrorKind::kInternal, "starting the dialer: ", set.error().message, "; ",
                        co_await jail_->Destroy());
  watchers_.Spawn(Watch(jail_));
  co_return control_ = control;
}

Task<> DialerKeeper::Watch(std::shared_ptr<jail::Jail> jail) {
  co_await jail->WaitForExit(kNever);
  if (closing) co_return;
  LogWarning(co_await jail->Destroy());
  lost.NotifyAll();
}

Task<> DialerKeeper::SetLease(Deadline end) {
  lease_end_ = end;
  return SendLease();
}

// A dialer that misses the update keeps an earlier end of the lease, which is safe.
Task<> DialerKeeper::SendLease() {
  co_await starting_.AwaitEarlier();
  if (const std::shared_ptr<Caller> control = control_)
    std::ignore = co_await control->Call(dialer::Lease::Until(lease_end_), After(1s));
}

Task<> DialerKeeper::Stop() {
  control_.reset();
  if (const std::shared_ptr<jail::Jail> jail = jail_) co_await jail->Destroy();
}

Async<Fd> DialerKeeper::Admit(VmId vm, policy::Policy policy, bool relink) {
  CO_TRY_ASSIGN(const std::shared_ptr<Caller> control, co_await Running());
  CO_TRY_ASSIGN(const Fd file, MakeSealedFile("policy", wire::Encode(policy)));
  const dialer::Admit request{vm.str()};
  if (!relink && co_await control->Call(request, After(kDialerTimeout), {file.get()}))
    co_return Fd();
  CO_TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_SEQPACKET));
  const auto admitted =
      co_await control->Call(request, After(kDialerTimeout), {file.get(), ends.second.get()});
  // A dialer that hangs is ended, so that it cannot go on with an older policy.
  if (!admitted && control == control_) co_await Stop();
  if (!admitted) co_return admitted.error().In("the dialer");
  co_return std::move(ends.first);
}

Async<> DialerKeeper::Approve(dialer::Approve approval) {
  CO_TRY_ASSIGN(const std::shared_ptr<Caller> control, co_await Running());
  const Result<dialer::Done> noted = co_await control->Call(approval, After(kDialerTimeout));
  if (!noted) co_return noted.error().In("the dialer").As(ErrorKind::kUnavailable);
  co_return Ok();
}

Async<Fd> DialerKeeper::Connect(dialer::DialForServer to) {
  CO_TRY_ASSIGN(const std::shared_ptr<Caller> control, co_await Running());
  Fd socket;
  CO_TRY(co_await control->Call(to, After(kDialerTimeout), {}, &socket));
  co_return socket;
}

}  // namespace space::egress
