// Checks and rewrites a request, so that the upstream cannot read it differently from the gateway.
#pragma once

#include "gateway/common/head.h"

namespace space::gateway {

// The host that a connection is for. Every request on the connection must name that host.
struct Site {
  std::string host;      // In lower case, from SNI or else from the first request.
  bool is_name = false;  // False for an address or a single label.

  static Result<Site> Parse(std::string_view host);
};

struct Screened {
  bool websocket = false;
  bool expects_continue = false;
  bool overrides = false;  // The request still has a header that may override its method or path.
};

// Refuses the request, or rewrites it to be passed on. An empty `site` is filled in.
Result<Screened> ScreenRequest(Head& request, Site& site, uint16_t port, bool rules_read_requests);
// Removes what applies only to the upstream's own connection.
void ScreenResponse(Head& response);

}  // namespace space::gateway
