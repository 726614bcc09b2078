// What all of one sandbox's connections share.
//
// The invariant: every connection or request holds a Grant from before it opens. A change of
// settings is acknowledged only after each Grant is checked again. A lease's end checks them too.
#pragma once

#include <list>

#include "dialer/protocol.h"
#include "gateway/certificates.h"
#include "gateway/common/log.h"
#include "gateway/name_service.h"
#include "gateway/questions.h"
#include "gateway/quota.h"
#include "gateway/secrets/budget.h"
#include "gateway/secrets/keyring.h"
#include "gateway/secrets/token_desk.h"
#include "io/link.h"

namespace space::gateway {

class Gateway;

// The permission for one connection or request, which is revoked if the settings stop allowing it.
class Grant {
 public:
  // `cut` ends the connection or request. It must not destroy any Grant before it returns.
  Grant(Gateway* gateway, policy::Attempt attempt, bool by_name, std::function<void()> cut);
  Grant(const Grant&) = delete;
  Grant& operator=(const Grant&) = delete;
  ~Grant();

  // Whether the current settings still allow it.
  Result<> Check() const;

  const policy::Attempt asked;
  std::optional<policy::Address> dialled;
  bool dialled_unknown = false;  // A proxy resolved the name.
  bool overrides = false;        // The request has a header that may override its method or path.
  std::vector<SecretUse> secrets;
  Log::Flow* flow = nullptr;  // Records the reason if the grant is revoked.

 private:
  friend class Gateway;

  Gateway* gateway_;
  bool by_name_;
  std::function<void()> cut_;
  std::list<Grant*>::iterator place_;
};

class Gateway {
 public:
  struct Dialled {
    Fd socket;
    std::optional<policy::Address> address;
  };

  explicit Gateway(Executor loop) : executor(std::move(loop)) {}

  void Configure(Settings settings);
  // Nothing is allowed after `end`, until another call extends the lease.
  void SetLease(Deadline end);
  const Deadline& lease_end() const { return lease_end_; }
  const policy::Policy& policy() const { return policy_; }
  // Whether a person's answer, or any rule for traffic or for a secret, depends on methods or
  // paths.
  bool reads_requests() const { return reads_requests_; }

  // Describes traffic to `to` for the policy: by name if `to` is a stand-in, and else by address.
  policy::Attempt AttemptAt(policy::Endpoint to, policy::Traffic traffic) const;

  void LinkToDialer(Fd socket);
  Async<Dialled> Dial(policy::Attempt asked, bool by_name);
  Async<dialer::Records> LookUp(dialer::LookUp request);
  // Denied unless the dialer finds the address public.
  Async<> CheckPublic(dialer::CheckPublic request);

  const Executor executor;
  Condition news;
  Log log{&news};
  Condition wants;
  Keyring keyring{&wants};
  TokenDesk token_desk{&wants};
  Certificates certificates;
  Counters counters;
  NameService names{this};
  Questions questions;
  // With the limit on connections, these keep all buffers together within the jail's memory.
  Quota streams{512};
  Quota upstreams{1024};
  Quota wide_windows{16};
  Budget bodies{384 * kMiB};

 private:
  friend class Grant;

  // A refusal in the reply becomes a denial.
  template <typename Request>
  Async<typename Request::Reply> CallDialer(Request request, Fd* socket = nullptr);
  void CutForbidden(std::string_view why);
  Task<> CutAtLeaseEnd();

  policy::Policy policy_;
  bool reads_requests_ = false;
  std::list<Grant*> grants_;
  std::optional<Caller> dialer_;
  Condition dialer_linked_;
  Deadline lease_end_ = kNever;
  Condition lease_changed_;
  TaskGroup lease_watcher_{executor};
};

}  // namespace space::gateway
