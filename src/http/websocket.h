// Messages over a WebSocket. One task may read while any number write.
#pragma once

#include <memory>
#include <string>

#include "base/units.h"
#include "http/message.h"
#include "io/stream.h"

namespace space::http {

inline constexpr size_t kMaxWebSocketMessage = kMiB;
// How long a stream's client may stop reading, as it does when its output goes to a pager.
inline constexpr Duration kStalledReaderTimeout = 1h;

class WebSocket {
 public:
  static Async<std::shared_ptr<WebSocket>> Accept(std::shared_ptr<Stream> stream, Head request,
                                                  Fields response_headers);
  // A refusal is kConflict, with the response's `status` and `body` as details.
  static Async<std::shared_ptr<WebSocket>> Connect(std::shared_ptr<Stream> stream, std::string host,
                                                   std::string target, Fields headers);

  WebSocket(const Executor& executor, std::shared_ptr<Stream> stream);
  ~WebSocket();

  // An untrusted peer gets small messages and short timeouts. A trusted one may even stall Close.
  void SetTrusted(bool trusted);
  // Messages are sent as text until this is called.
  void SendBinary();

  // Fails with kUnavailable if the peer closes.
  Async<std::string> Read(Deadline deadline);
  Async<> Write(std::string message);
  Async<> Ping();
  // Sends a close frame, waits a while for the peer's, and then ends any pending Read.
  Task<> Close();

 private:
  struct Beast;
  std::unique_ptr<Beast> beast_;
  Semaphore writing_{1};
};

}  // namespace space::http
