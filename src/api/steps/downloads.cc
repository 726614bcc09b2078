#include "api/steps/downloads.h"

namespace space::api {

Result<Part> ChoosePart(http::Exchange* exchange, uint64_t size) {
  exchange->AddHeader("Accept-Ranges", "bytes");
  const auto range = http::ParseRange(exchange->Header("Range").value_or(""), size);
  // There is no validator that an If-Range could match.
  if (!range || exchange->Header("If-Range")) return Part{200, {0, size}};
  if (range->length == 0) {
    exchange->AddHeader("Content-Range", StrCat("bytes */", size));
    return MakeError(ErrorKind::kOutOfRange, "the range lies outside the file's ", size, " bytes");
  }
  exchange->AddHeader("Content-Range", StrCat("bytes ", range->offset, '-',
                                              range->offset + range->length - 1, '/', size));
  return Part{206, *range};
}

Async<> SendContents(http::Exchange* exchange, std::shared_ptr<guest_io::Download> download,
                     int status, http::ByteRange range) {
  download->Select(range.offset, range.length);
  // The first chunk comes first, while a failure can still be told as an error.
  CO_TRY_ASSIGN(std::string chunk, co_await download->Next());
  CO_TRY(co_await exchange->Begin(status, "application/octet-stream", range.length));
  while (!chunk.empty()) {
    CO_TRY(co_await exchange->Write(chunk));
    CO_TRY_ASSIGN(chunk, co_await download->Next());
  }
  co_return co_await exchange->End();
}

}  // namespace space::api
