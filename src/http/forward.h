// A reverse proxy for one request. Bodies stream both ways at once, and a WebSocket passes through.
//
// The upstream is not trusted. Each message is parsed and framed again, so the upstream cannot
// desynchronise the client's connection. Each request gets its own upstream connection.
#pragma once

#include "http/relay.h"

namespace space::http {

using HeaderFilter = void (*)(Fields& headers);

// Sends `request` and the exchange's body to `upstream`, and responds with what comes back, once
// `filter` has seen its headers. An upstream's fault is a kGuest error. Closes `upstream`.
Async<> Forward(Exchange* exchange, Head request, std::shared_ptr<Stream> upstream,
                HeaderFilter filter);

}  // namespace space::http
