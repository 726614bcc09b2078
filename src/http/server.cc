#include "http/server.h"

#include "base/log.h"
#include "io/socket.h"
#include "tls/acceptor.h"

namespace space::http {
namespace {

// Longer than clients keep idle connections, so that they are the ones to close.
constexpr Duration kKeepAlive = 10min;

// Closing with input unread would reset the connection, and the client might lose the response.
Task<> Linger(Stream* stream) {
  stream->ShutdownWrite();
  std::string discarded(16 * kKiB, '\0');
  const Deadline deadline = After(2s);
  while ((co_await stream->ReadSome(discarded, deadline)).value_or(0) > 0) {
  }
}

// Peeks at the first byte. No HTTP method starts with the byte that opens a TLS handshake.
Async<bool> StartsWithTls(SocketStream* stream, Deadline deadline) {
  constexpr char kHandshakeRecord = 0x16;
  for (char first = 0;;) {
    const ssize_t count = recv(stream->fd().get(), &first, 1, MSG_PEEK | MSG_DONTWAIT);
    if (count >= 0 || errno != EAGAIN) co_return first == kHandshakeRecord;
    CO_TRY(co_await stream->fd().WaitReadable(deadline));
  }
}

bool CameToLoopback(SocketStream* stream) {
  const std::string host = LocalAddress(stream->fd().get()).value_or(HostPort{}).host;
  return host.starts_with("127.") || host.starts_with("::ffff:127.") || host == "::1";
}

}  // namespace

Server::Server(const Executor& executor, Fd listener, Handler* handler, ServerLimits limits)
    : listener_(executor, std::move(listener)),
      handler_(handler),
      limits_(limits),
      tasks_(executor) {}

void Server::OfferTls(std::shared_ptr<tls::Acceptor> acceptor, bool required) {
  tls_ = std::move(acceptor);
  tls_required_ = required;
}

void Server::Start() { tasks_.Spawn(AcceptAll()); }

Task<bool> Server::Drain(Deadline deadline) {
  StopAccepting();
  StopKeepingAlive();
  const auto busy = [](const Connection& each) { return each.exchange != nullptr; };
  // The first wait lets a connection that was just accepted send its request.
  do {
    co_await Sleep(50ms);
  } while (std::ranges::any_of(connections_, busy) && !Passed(deadline));
  co_return std::ranges::none_of(connections_, busy);
}

Task<> Server::AcceptAll() {
  while (listener_.get() >= 0) {
    Result<Fd> socket = co_await AcceptSocket(&listener_);
    if (!socket) {
      if (listener_.get() >= 0) LogWarning(socket.error().message);
      co_await Sleep(100ms);
      continue;
    }
    auto stream =
        std::make_shared<SocketStream>(co_await asio::this_coro::executor, std::move(*socket));
    if (MakeSpaceForConnection())
      tasks_.Spawn(Attend(connections_.insert(connections_.end(), {std::move(stream)})));
    co_await Yield();
  }
}

bool Server::MakeSpaceForConnection() {
  if (connections_.size() < limits_.connections) return true;
  const auto dispensable = std::ranges::find_if(connections_, [](const Connection& each) {
    return !each.evicted && (each.exchange == nullptr || each.exchange->anonymous());
  });
  if (dispensable == connections_.end()) return false;
  dispensable->evicted = true;
  dispensable->stream->Close();
  return true;
}

Async<std::optional<Head>> Server::NextRequest(RequestReader* reader, Duration idle_limit) {
  Result<std::optional<Head>> request = std::nullopt;
  if ((co_await reader->WaitForMessage(After(idle_limit))).value_or(false)) {
    request = co_await reader->ReadHead(After(limits_.client_timeout));
  }

  if (!request && request.error().kind == ErrorKind::kTimeout) {
    co_return MakeError(ErrorKind::kTimeout, "the request's headers did not arrive within ",
                        FormatDuration(limits_.client_timeout));
  }
  co_return request;
}

Task<> Server::Attend(std::list<Connection>::iterator connection) {
  const std::shared_ptr<SocketStream> socket = connection->stream;
  const Deadline deadline = After(limits_.client_timeout);
  Result<bool> secure = false;
  if (tls_) secure = co_await StartsWithTls(socket.get(), deadline);
  if (secure && !*secure) co_await Converse(connection, socket, false);
  if (secure && *secure) {
    if (const auto stream = co_await tls_->Accept(socket, deadline)) {
      co_await Converse(connection, *stream, true);
      std::ignore = co_await (*stream)->SayGoodbye(2s);
    }
  }
  co_await Linger(socket.get());
  connections_.erase(connection);
}

Task<> Server::Converse(std::list<Connection>::iterator connection, std::shared_ptr<Stream> stream,
                        bool secure) {
  const Transport transport{connection->stream.get(), secure};
  const bool exposed = tls_required_ && !secure && !CameToLoopback(transport.socket);
  RequestReader reader(stream.get());
  for (Duration idle_limit = limits_.client_timeout;; idle_limit = kKeepAlive) {
    Result<std::optional<Head>> request = co_await NextRequest(&reader, idle_limit);
    if (request && !*request) break;
    if (request && !keeps_alive_) (*request)->keep_alive = false;
    if (exposed) request = MakeError(ErrorKind::kForbidden, "this server requires TLS: use https");
    Exchange exchange(stream, &reader, request.value_or(std::nullopt).value_or(Head{}),
                      limits_.client_timeout, transport);
    connection->exchange = &exchange;
    if (request) {
      co_await handler_->Handle(&exchange);
    } else {
      co_await handler_->Refuse(&exchange, request.error());
    }
    connection->exchange = nullptr;
    connections_.splice(connections_.end(), connections_, connection);
    if (!exchange.reusable()) break;
  }
}

}  // namespace space::http
