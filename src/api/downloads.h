#pragma once

#include "http/exchange.h"
#include "sandbox/transfer.h"

namespace space::api {

// Responds with `range` of the file, which must lie within it.
Async<> SendContents(http::Exchange* exchange, std::shared_ptr<sandbox::Download> download,
                     int status, http::ByteRange range);

}  // namespace space::api
