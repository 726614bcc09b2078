#pragma once

#include "guest_io/file_transfer.h"
#include "http/exchange.h"

namespace space::api {

struct Part {
  int status = 200;
  http::ByteRange range;
};
// What the request's Range asks of a file of `size` bytes. It adds the headers that say so.
Result<Part> ChoosePart(http::Exchange* exchange, uint64_t size);

// Responds with `range` of the file, which must lie within it.
Async<> SendContents(http::Exchange* exchange, std::shared_ptr<guest_io::Download> download,
                     int status, http::ByteRange range);

}  // namespace space::api
