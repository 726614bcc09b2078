// The web console's files: GET / and /console/NAME. They hold no data and need no key. The page
// calls the native API as any client does.
#pragma once

#include "http/exchange.h"

namespace space::api {

bool IsConsoleFile(const http::Head& request);
// For a request that IsConsoleFile.
Task<> SendConsoleFile(http::Exchange* exchange);

}  // namespace space::api
