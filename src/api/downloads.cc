#include "api/downloads.h"

namespace space::api {

Async<> SendContents(http::Exchange* exchange, std::shared_ptr<sandbox::Download> download,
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
