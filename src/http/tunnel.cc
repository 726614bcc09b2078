#include "http/tunnel.h"

#include "io/relay_buffer.h"

namespace space::http {
namespace {

struct Tunnel {
  Async<> Send() {
    for (RelayBuffer buffer;;) {
      CO_TRY_ASSIGN(const std::string_view piece, co_await buffer.ReadFrom(stream.get()));
      CO_TRY(co_await socket->Write(std::string(piece)));
      if (piece.empty()) co_return Ok();
    }
  }

  Task<> SendThenFinish() {
    const Result<> sent = co_await Send();
    sending = false;
    if (!sent || !receiving) co_await socket->Close();
  }

  // Keeps reading after the incoming direction has ended, to notice the peer going away.
  Task<> Receive() {
    while (sending || receiving) {
      const Result<std::string> message = co_await socket->Read(kNever);
      if (!message) co_return;
      if (!receiving) continue;
      // A failed write ends only this direction: a program that stops reading may still send.
      receiving = !message->empty() && co_await stream->Write(*message, kStalledReaderTimeout);
      if (!receiving) stream->ShutdownWrite();
    }
  }

  std::shared_ptr<WebSocket> socket;
  std::shared_ptr<Stream> stream;
  bool sending = true;
  bool receiving = true;
};

}  // namespace

Task<> RunTunnel(std::shared_ptr<WebSocket> socket, std::shared_ptr<Stream> stream) {
  socket->SendBinary();
  socket->SetTrusted(true);
  Tunnel tunnel{socket, stream};
  TaskGroup sender(co_await asio::this_coro::executor);
  sender.Spawn(tunnel.SendThenFinish());
  co_await tunnel.Receive();
  stream->Close();
  co_await socket->Close();
  co_await sender.Join();
}

}  // namespace space::http
