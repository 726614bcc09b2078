// One TCP connection from the guest, and the upstream connections made for it. An upstream
// connection is never shared between two Clients.
#pragma once

#include "gateway/gateway.h"
#include "gateway/http2.h"
#include "gateway/screening.h"

namespace space::gateway {

struct Upstream {
  Upstream(const Executor& executor, Fd socket) : line(executor, std::move(socket)) {}

  Line line;
  Quota::Place place;
  bool by_name = false;
  bool reused = false;
  std::string address;  // As the log has it.
  std::optional<Grant> grant;
  std::optional<Http2Session> http2;
};

class Client {
 public:
  Client(Gateway* owner, Fd socket, policy::Endpoint destination)
      : gateway(owner),
        line(owner->executor, std::move(socket)),
        to(destination),
        sessions_(owner->executor) {}

  // Describes this connection for the policy. It includes the site's name once that is known.
  policy::Attempt Ask(policy::Traffic traffic) const;
  policy::Decision Describe(policy::Protocol protocol) const;

  // Opens an upstream connection. It has verified TLS if the gateway terminated the guest's TLS.
  Async<std::shared_ptr<Upstream>> Dial(bool by_name, std::vector<std::string> protocols);
  // Returns an upstream connection for one request: an idle one, a multiplexed one or a new one.
  Async<std::shared_ptr<Upstream>> Borrow(bool by_name, bool guest_speaks_http2);
  void GiveBack(std::shared_ptr<Upstream> upstream) { kept_.push_back(std::move(upstream)); }

  // Resets the guest's connection and all its upstreams. Nothing more is sent on any of them.
  void Cut();
  bool was_cut() const { return cut_; }
  std::function<void()> Cutter() {
    return [this] { Cut(); };
  }
  // Must be awaited before the Client is destroyed.
  Task<> Close();

  Gateway* const gateway;
  Line line;
  const policy::Endpoint to;
  Site site;

  // Set while nothing reads the guest's connection, so that nothing would notice the guest leave.
  bool unwatched = false;
  // A person has allowed an attempt on it, so it may have upstreams. Each later request is still
  // decided by itself.
  bool approved = false;

 private:
  std::shared_ptr<Upstream> TakeKept(bool by_name);
  static Task<> RunSession(std::shared_ptr<Upstream> upstream) { co_await upstream->http2->Run(); }

  bool cut_ = false;
  std::vector<std::weak_ptr<Upstream>> all_;
  std::vector<std::shared_ptr<Upstream>> kept_;
  bool upstream_lacks_http2_ = false;
  Semaphore negotiating_{1};
  std::shared_ptr<Error> last_failure_;  // Of the last dial made under negotiating_.
  TaskGroup sessions_;
};

}  // namespace space::gateway
