// Makes one connection for a sandbox. The dialer checks the policy again here, so the policy holds
// even if a guest has taken over its gateway.
#pragma once

#include "dialer/protocol.h"
#include "io/stream.h"

namespace space::dialer {

struct Connection {
  Dialled outcome;
  Fd socket;
};

// A name that the policy denies is not looked up. If `policy` changes during the call, the later
// checks use the new one. `approved` says that the server has sent an Approve for this destination.
Async<Connection> DialFor(const Settings* settings, const policy::Policy* policy, Dial request,
                          bool approved = false);
// The same holds here. A name that has only private addresses has private records too.
Async<Records> LookUpFor(const Settings* settings, const policy::Policy* policy, LookUp request);
// False for the addresses that the operator has made reachable too.
bool IsPublic(const Settings& settings, policy::Endpoint to);
// Refuses only what no policy can reach.
Async<Fd> DialPublic(const Settings* settings, std::string name, uint16_t port);
Async<Fd> DialUnchecked(std::string host, uint16_t port);

}  // namespace space::dialer
