// The dialer: the one process of ours that connects to the outside. It outlives the server, so that
// sandboxes keep their network, and the next server replaces it.
#pragma once

#include "io/stream.h"

namespace space::dialer {

// Returns once the server's link and every gateway's have closed.
Async<> RunDialer(Executor executor, Fd server);

}  // namespace space::dialer
