#pragma once

#include "io/stream.h"

namespace space::gateway {

// Runs a gateway for whichever server connected last to `listener`. It never ends by itself.
Async<> RunGateway(Executor executor, Fd listener);

}  // namespace space::gateway
