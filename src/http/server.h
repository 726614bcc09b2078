// Accepts connections and gives each request to a handler. A client that is slow or silent costs
// one connection for a limited time, and is evicted when connections run short.
#pragma once

#include <list>
#include <memory>

#include "http/exchange.h"

namespace space::tls {
class Acceptor;
}

namespace space::http {

class Handler {
 public:
  virtual ~Handler() = default;

  virtual Task<> Handle(Exchange* exchange) = 0;
  // Answers input that could not be read as a request. The exchange's request is empty.
  virtual Task<> Refuse(Exchange* exchange, Error error) = 0;
};

struct ServerLimits {
  size_t connections = 4096;
  Duration client_timeout = 30s;  // For headers, for a small body, and for a pause in a large one.
};

class Server {
 public:
  Server(const Executor& executor, Fd listener, Handler* handler, ServerLimits limits);

  // Takes TLS as well, on the same port: a connection's first byte tells which it speaks. If TLS is
  // `required`, plain requests are refused unless they came to a loopback address.
  void OfferTls(std::shared_ptr<tls::Acceptor> acceptor, bool required);
  void Start();
  void StopAccepting() { listener_.Close(); }
  // From now on, each connection closes after its next response, which tells the client so.
  void StopKeepingAlive() { keeps_alive_ = false; }
  // Stops accepting, and waits until no request is under way. False if the deadline came first.
  Task<bool> Drain(Deadline deadline);

 private:
  struct Connection {
    std::shared_ptr<SocketStream> stream;
    const Exchange* exchange = nullptr;  // Null between requests.
    bool evicted = false;
  };

  Task<> AcceptAll();
  bool MakeSpaceForConnection();
  Task<> Attend(std::list<Connection>::iterator connection);
  Task<> Converse(std::list<Connection>::iterator connection, std::shared_ptr<Stream> stream,
                  bool secure);
  Async<std::optional<Head>> NextRequest(RequestReader* reader, Duration idle_limit);

  AsyncFd listener_;
  Handler* handler_;
  ServerLimits limits_;
  std::shared_ptr<tls::Acceptor> tls_;
  bool tls_required_ = false;
  bool keeps_alive_ = true;
  std::list<Connection> connections_;  // Least recently used first.
  TaskGroup tasks_;
};

}  // namespace space::http
