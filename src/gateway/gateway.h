// What all of one sandbox's connections share.
//
// The invariant: whatever is open, or about to be, holds a Grant, and every change of settings
// checks each Grant again before it is acknowledged. So does the end of a lease.
#pragma once

#include <list>

#include "dialer/protocol.h"
#include "gateway/certificates.h"
#include "gateway/keyring.h"
#include "gateway/log.h"
#include "gateway/quota.h"
#include "gateway/stand_ins.h"
#include "io/link.h"

namespace space::gateway {

class Gateway;

// The standing of one connection or request.
class Grant {
 public:
  // `cut` ends what it covers, and must not destroy any Grant before it returns.
  Grant(Gateway* gateway, policy::Attempt attempt, bool by_name, std::function<void()> cut);
  Grant(const Grant&) = delete;
  Grant& operator=(const Grant&) = delete;
  ~Grant();

  // Against today's settings.
  Result<> Check() const;

  const policy::Attempt asked;
  std::optional<policy::Address> dialled;
  bool dialled_unknown = false;  // A proxy resolved the name.
  bool overrides = false;        // The request has a header that may stand for its method or path.
  std::vector<SecretUse> secrets;
  Log::Flow* flow = nullptr;  // Is told of a cut.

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
  // From `end` on nothing is allowed, until there is a later one.
  void SetLease(Deadline end);
  const Deadline& lease_end() const { return lease_end_; }
  const policy::Policy& policy() const { return policy_; }
  // Whether any rule, for traffic or for a secret, depends on methods or paths.
  bool reads_requests() const { return reads_requests_; }

  // The reply to a DNS query, if it is one.
  std::optional<std::string> AnswerDns(std::string_view query);
  // What a guest asks for by sending to `to`: a name if that is a stand-in, and else the address.
  policy::Attempt AttemptAt(policy::Endpoint to, policy::Traffic traffic) const;

  void LinkToDialer(Fd socket);
  Async<Dialled> Dial(policy::Attempt asked, bool by_name);

  const Executor executor;
  Condition news;
  Log log{&news};
  Condition wants;
  Keyring keyring{&wants};
  Certificates certificates;
  Counters counters;
  // With the limit on connections, these keep all buffers together within the jail's memory.
  Quota streams{512};
  Quota upstreams{1024};
  Quota wide_windows{16};

 private:
  friend class Grant;

  void CutForbidden(std::string_view why);
  Task<> CutAtLeaseEnd();

  policy::Policy policy_;
  bool reads_requests_ = false;
  StandIns stand_ins_;
  std::list<Grant*> grants_;
  std::optional<Caller> dialer_;
  Condition dialer_linked_;
  Deadline lease_end_ = kNever;
  Condition lease_changed_;
  TaskGroup lease_watcher_{executor};
};

}  // namespace space::gateway
