// Making sure that a request means to the upstream what it meant to the gateway.
#pragma once

#include "gateway/head.h"

namespace space::gateway {

// Whom a connection is for. All its requests must agree.
struct Site {
  std::string host;      // In lower case, from SNI or else from the first request.
  bool is_name = false;  // Not an address, nor a single label.

  static Result<Site> Parse(std::string_view host);
};

struct Screened {
  bool websocket = false;
  bool expects_continue = false;
  bool overrides = false;  // It keeps a header that may stand for its method or path.
};

// Refuses the request, or rewrites it to be passed on. An empty `site` is filled in.
Result<Screened> ScreenRequest(Head& request, Site& site, uint16_t port, bool rules_read_requests);
// Removes what applies only to the upstream's own connection.
void ScreenResponse(Head& response);

}  // namespace space::gateway
