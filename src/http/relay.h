// Passes one request on to another server, and its response back. Bodies stream both ways at once,
// and a WebSocket passes through. Each message is parsed and framed again, so neither side can
// desynchronise the other's connection.
#pragma once

#include <functional>

#include "http/exchange.h"

namespace space::http {

// Removes the headers that are about one connection, or about how a body is framed on it.
void EraseHopByHop(Fields& headers);

class Relay {
 public:
  struct Options {
    // Set if the upstream is one of our servers. Its connection may then be reused, and it times
    // the client's pauses itself. It gets a streamed body only after asking, so a request that it
    // declines can still be sent elsewhere, whatever its size.
    bool own_server = false;
    std::optional<std::string_view> body;  // If it has been read already.
    Fields own_headers;                    // The client cannot have these removed.
    std::function<bool()> lost;            // Polled. True means that the upstream is lost.
  };

  Relay(const Executor& executor, Exchange* exchange, Stream* upstream, ResponseReader* reader,
        Options options);

  // Sends `request`, and returns the head of the response without its hop-by-hop headers.
  Async<Head> Ask(Head request);
  // Responds with that head, and with the upstream's body unless the caller has read it.
  Async<> Pass(Head response, std::optional<std::string_view> body = std::nullopt);
  // Must always be called, last. True if the upstream can be reused; otherwise it is closed.
  Task<bool> Finish();

  // Some of the client's body has gone to this upstream, and cannot go to another.
  bool took_body() const { return took_body_; }
  const std::optional<Error>& client_failure() const { return client_failure_; }

 private:
  void StartUpload();
  Async<std::string_view> NextPiece();
  Task<> Upload();
  Task<> Watch();
  Async<Head> ReadFinalHead();
  Async<> PassWebSocket();
  void Cut();

  Exchange* exchange_;
  Stream* upstream_;
  ResponseReader* reader_;
  Options options_;
  bool websocket_ = false;
  bool chunked_ = false;
  bool body_due_ = false;  // Not all of it has been sent.
  bool took_body_ = false;
  bool keep_alive_ = false;
  bool cut_ = false;
  bool finished_ = false;
  std::optional<Error> client_failure_;
  Condition finishing_;
  TaskGroup upload_;
  TaskGroup watch_;
};

}  // namespace space::http
