#include "http/server.h"

#include "base/log.h"
#include "io/socket.h"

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

}  // namespace

Server::Server(const Executor& executor, Fd listener, Handler* handler, ServerLimits limits)
    : listener_(executor, std::move(listener)),
      handler_(handler),
      limits_(limits),
      tasks_(executor) {}

void Server::Start() { tasks_.Spawn(AcceptAll()); }

Task<> Server::AcceptAll() {
  while (listener_.get() >= 0) {
    Result<std::unique_ptr<Stream>> stream = co_await Accept(&listener_);
    if (!stream) {
      if (listener_.get() >= 0) LogWarning(stream.error().message);
      co_await Sleep(100ms);
      continue;
    }
    if (MakeRoom())
      tasks_.Spawn(Converse(connections_.insert(connections_.end(), {std::move(*stream)})));
    co_await Yield();
  }
}

bool Server::MakeRoom() {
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

Task<> Server::Converse(std::list<Connection>::iterator connection) {
  const std::shared_ptr<Stream> stream = connection->stream;
  RequestReader reader(stream.get());
  for (Duration idle_limit = limits_.client_timeout;; idle_limit = kKeepAlive) {
    Result<std::optional<Head>> request = co_await NextRequest(&reader, idle_limit);
    if (request && !*request) break;
    Exchange exchange(stream, &reader, request.value_or(std::nullopt).value_or(Head{}),
                      limits_.client_timeout);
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
  co_await Linger(stream.get());
  connections_.erase(connection);
}

}  // namespace space::http
