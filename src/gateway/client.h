// One TCP connection of the guest's, and the upstream connections made for it. None of those is
// shared with another.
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

  // With the site's name, once that is known.
  policy::Attempt Ask(policy::Traffic traffic) const;
  policy::Decision Describe(policy::Protocol protocol) const;

  // A new connection, with verified TLS if the guest's is terminated.
  Async<std::shared_ptr<Upstream>> Dial(bool by_name, std::vector<std::string> protocols);
  // One for a request: idle, multiplexed or new.
  Async<std::shared_ptr<Upstream>> Borrow(bool by_name, bool guest_speaks_http2);
  void GiveBack(std::shared_ptr<Upstream> upstream) { kept_.push_back(std::move(upstream)); }

  // Resets it and all its upstreams. Nothing more is sent on any.
  void Cut();
  std::function<void()> Cutter() {
    return [this] { Cut(); };
  }
  // Before it is destroyed.
  Task<> Close();

  Gateway* const gateway;
  Line line;
  const policy::Endpoint to;
  Site site;

  // Nobody is reading the line, so nobody would notice the guest leave.
  bool unwatched = false;

 private:
  std::shared_ptr<Upstream> TakeKept(bool by_name);
  static Task<> RunSession(std::shared_ptr<Upstream> upstream) { co_await upstream->http2->Run(); }

  bool cut_ = false;
  std::vector<std::weak_ptr<Upstream>> all_;
  std::vector<std::shared_ptr<Upstream>> kept_;
  bool upstream_lacks_http2_ = false;
  Semaphore negotiating_{1};
  std::shared_ptr<Error> last_failure_;  // Of negotiating.
  TaskGroup sessions_;
};

}  // namespace space::gateway
