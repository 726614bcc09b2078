// The only file that instantiates Beast's WebSocket, which is slow to compile.
#include "http/websocket.h"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>

namespace space::http {
namespace {

namespace beast = boost::beast;
using boost::system::error_code;

// Presents a Stream as the AsyncStream that Beast expects.
class Adapter {
 public:
  using executor_type = Executor;
  using Completion = std::function<void(error_code, size_t)>;

  Adapter(const Executor& executor, std::shared_ptr<Stream> stream)
      : executor_(executor), stream_(std::move(stream)), tasks_(executor) {}

  Executor get_executor() const { return executor_; }
  friend void beast_close_socket(Adapter& adapter) { adapter.stream_->Close(); }
  void set_write_timeout(Duration limit) { write_timeout_ = limit; }
  void set_read_deadline(Deadline deadline) { read_deadline_ = deadline; }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler handler) {
    std::span<char> into;
    for (const asio::mutable_buffer buffer : beast::buffers_range_ref(buffers)) {
      if (into.empty()) into = std::span(static_cast<char*>(buffer.data()), buffer.size());
    }
    tasks_.Spawn(Read(stream_, into, read_deadline_, Erase(std::move(handler))));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler handler) {
    tasks_.Spawn(Write(stream_, beast::buffers_to_string(buffers), write_timeout_,
                       Erase(std::move(handler))));
  }

  template <typename Handler>
  friend void async_teardown(beast::role_type /*role*/, Adapter& adapter, Handler handler) {
    adapter.stream_->ShutdownWrite();
    asio::post(adapter.executor_, beast::bind_front_handler(std::move(handler), error_code()));
  }

 private:
  template <typename Handler>
  static Completion Erase(Handler handler) {
    return [held = std::make_shared<Handler>(std::move(handler))](error_code error, size_t count) {
      std::move (*held)(error, count);
    };
  }

  static error_code CodeOf(const Error& error) {
    return error.kind == ErrorKind::kTimeout ? error_code(beast::error::timeout)
                                             : error_code(asio::error::connection_reset);
  }

  static Task<> Read(std::shared_ptr<Stream> stream, std::span<char> into, Deadline deadline,
                     Completion done) {
    const Result<size_t> count = co_await stream->ReadSome(into, deadline);
    if (!count) co_return done(CodeOf(count.error()), 0);
    done(*count == 0 ? error_code(asio::error::eof) : error_code(), *count);
  }

  static Task<> Write(std::shared_ptr<Stream> stream, std::string data, Duration limit,
                      Completion done) {
    co_await Yield();  // A completion must never run inside the call that started it.
    const Result<> written = co_await stream->Write(data, limit);
    done(written ? error_code() : CodeOf(written.error()), written ? data.size() : 0);
  }

  Executor executor_;
  std::shared_ptr<Stream> stream_;
  TaskGroup tasks_;
  Deadline read_deadline_ = kNever;
  Duration write_timeout_ = kStalledReaderTimeout;
};

auto Into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

Result<> Check(error_code error) {
  if (!error) return Ok();
  return MakeError(error == beast::error::timeout ? ErrorKind::kTimeout : ErrorKind::kUnavailable,
                   "WebSocket: ", error.message());
}

auto Adding(Fields headers) {
  return beast::websocket::stream_base::decorator(
      [headers = std::move(headers)](beast::http::fields& message) {
        message.erase("Server");
        for (const auto& [name, value] : headers) message.set(name, value);
      });
}

}  // namespace

struct WebSocket::Beast : beast::websocket::stream<Adapter, false> {
  using stream::stream;
};

WebSocket::WebSocket(const Executor& executor, std::shared_ptr<Stream> stream)
    : beast_(std::make_unique<Beast>(executor, std::move(stream))) {
  beast_->read_message_max(kMaxWebSocketMessage);
  beast_->auto_fragment(false);
  // Beast applies the handshake timeout to the closing handshake too.
  beast_->set_option(
      beast::websocket::stream_base::timeout{60s, beast::websocket::stream_base::none(), false});
}

WebSocket::~WebSocket() = default;

void WebSocket::SetTrusted(bool trusted) {
  using Timeout = beast::websocket::stream_base;
  const Duration limit = trusted ? kStalledReaderTimeout : 10s;
  beast_->read_message_max(trusted ? kMaxWebSocketMessage : 4 * kKiB);
  beast_->next_layer().set_write_timeout(limit);
  beast_->set_option(Timeout::timeout{limit, Timeout::none(), false});
}

void WebSocket::SendBinary() { beast_->binary(true); }

Async<std::shared_ptr<WebSocket>> WebSocket::Accept(std::shared_ptr<Stream> stream, Head request,
                                                    Fields response_headers) {
  auto socket = std::make_shared<WebSocket>(co_await asio::this_coro::executor, std::move(stream));
  beast::http::request<beast::http::empty_body> upgrade(beast::http::verb::get, request.target,
                                                        request.http_1_1 ? 11 : 10);
  for (const auto& [name, value] : request.headers) upgrade.insert(name, value);
  socket->beast_->set_option(Adding(std::move(response_headers)));
  error_code error;
  co_await socket->beast_->async_accept(upgrade, Into(error));
  CO_TRY(Check(error));
  co_return socket;
}

Async<std::shared_ptr<WebSocket>> WebSocket::Connect(std::shared_ptr<Stream> stream,
                                                     std::string host, std::string target,
                                                     Fields headers) {
  auto socket = std::make_shared<WebSocket>(co_await asio::this_coro::executor, std::move(stream));
  socket->beast_->set_option(Adding(std::move(headers)));
  socket->beast_->write_buffer_bytes(128 * kKiB);
  beast::websocket::response_type response;
  error_code error;
  co_await socket->beast_->async_handshake(response, host, target, Into(error));
  if (error == beast::websocket::error::upgrade_declined) {
    co_return MakeError(ErrorKind::kConflict,
                        "the server refused the WebSocket: ", Printable(response.body()))
        .With("status", StrCat(response.result_int()))
        .With("body", response.body());
  }
  CO_TRY(Check(error));
  co_return socket;
}

Async<std::string> WebSocket::Read(Deadline deadline) {
  beast_->next_layer().set_read_deadline(deadline);
  beast::flat_buffer message;
  error_code error;
  co_await beast_->async_read(message, Into(error));
  CO_TRY(Check(error));
  co_return beast::buffers_to_string(message.data());
}

Async<> WebSocket::Write(std::string message) {
  const Semaphore::Permit lock = co_await writing_.Acquire(kNever);
  error_code error;
  co_await beast_->async_write(asio::buffer(message), Into(error));
  co_return Check(error);
}

Async<> WebSocket::Ping() {
  const Semaphore::Permit lock = co_await writing_.Acquire(kNever);
  error_code error;
  co_await beast_->async_ping({}, Into(error));
  co_return Check(error);
}

Task<> WebSocket::Close() {
  const Semaphore::Permit lock = co_await writing_.Acquire(kNever);
  if (error_code ignored; beast_->is_open()) {
    co_await beast_->async_close(beast::websocket::close_code::normal, Into(ignored));
  }
  beast_close_socket(beast_->next_layer());
}

}  // namespace space::http
