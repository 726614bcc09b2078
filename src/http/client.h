// One client connection, for one request at a time. It reconnects when it cannot be reused.
#pragma once

#include <functional>
#include <memory>

#include "http/reader.h"
#include "http/websocket.h"
#include "io/socket.h"

namespace space::http {

class Client {
 public:
  // "http://host:port", with no path.
  static Result<HostPort> ParseOrigin(std::string_view url);

  // Says where the server is now. It is asked before each new connection.
  using Locator = std::function<Result<HostPort>()>;
  static Locator At(HostPort server) {
    return [server = std::move(server)] { return server; };
  }

  explicit Client(Locator locate) : locate_(std::move(locate)) {}

  Async<> Send(std::string method, std::string target, Fields headers, std::string body);
  // Starts a request whose body follows in chunks. An empty chunk ends the body.
  Async<> Begin(std::string method, std::string target, Fields headers);
  Async<> WriteChunk(std::string_view data);

  Async<Head> ReadHead(Deadline deadline);
  // For the body of the response whose head was read last.
  ResponseReader& body() { return *reader_; }

  // Opens a separate connection for the WebSocket.
  Async<std::shared_ptr<WebSocket>> OpenWebSocket(std::string target, Fields headers);

 private:
  Async<> Start(std::string method, std::string target, Fields headers, std::string body);

  Locator locate_;
  HostPort server_;  // Of stream_.
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<ResponseReader> reader_;
  Deadline reusable_until_;
};

}  // namespace space::http
