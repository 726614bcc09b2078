// A reverse proxy for one request. Bodies stream both ways at once, and a WebSocket passes through.
//
// The upstream is not trusted. Each message is parsed and framed anew, so it cannot leave the
// client's connection out of step, and it gets a connection of its own for each request.
#pragma once

#include "http/relay.h"

namespace space::http {

using HeaderFilter = void (*)(Fields& headers);

// Sends `request` and the exchange's body to `upstream`, and responds with what comes back, once
// `filter` has seen its headers. What the upstream does wrong is kGuest. It closes `upstream`.
Async<> Forward(Exchange* exchange, Head request, std::shared_ptr<Stream> upstream,
                HeaderFilter filter);

}  // namespace space::http
