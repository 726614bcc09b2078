// /files. Contents pass through in pieces, so memory stays flat whatever their size. A file is
// replaced only once all of it has arrived.
#pragma once

#include "api/e2b/envd/file_messages.h"
#include "guest_io/guest_handle.h"
#include "http/exchange.h"

namespace space::api::e2b::envd {

Async<> SendFile(http::Exchange* exchange, guest_io::Guest guest, FileQuery query);
// From a form, or from the bare body.
Async<> ReceiveFiles(http::Exchange* exchange, guest_io::Guest guest, FileQuery query);

}  // namespace space::api::e2b::envd
