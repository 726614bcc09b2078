#include "guest_io/port_stream.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/reasons.h"

namespace space::guest_io {
namespace {

// Enough for a few of the kernel's retries, if the listener's queue is full.
constexpr uint32_t kConnectMillis = 20'000;
// Longer than kPollMillis, because a sandbox may have hundreds of idle connections.
constexpr Duration kLongestWait = 20s;

Error Closed() {
  return MakeError(ErrorKind::kUnavailable, "the connection to the port is closed");
}
Error TimedOut() { return MakeError(ErrorKind::kTimeout, "timed out"); }

uint32_t WaitMillis(Deadline deadline) {
  return std::clamp(ceil<Duration>(deadline - After(0ms)), 0ms, kLongestWait).count();
}

}  // namespace

// The socket's number is random, so that it cannot name another socket after a reconnect.
PortStream::PortStream(Guest guest, Guard<PortStream> place)
    : guest_(std::move(guest)),
      place_(std::move(place)),
      socket_(wire::Decoder(RandomBytes(sizeof(socket_))).Read<uint64_t>()) {}

template <typename Request>
Async<typename Request::Reply> PortStream::Call(Request request) {
  if (!guest_) co_return Closed();
  request.socket = socket_;
  auto reply = co_await guest_->Call(request);
  if (!guest_) co_return Closed();
  co_return reply;
}

Async<> PortStream::Connect(uint16_t port) {
  CO_TRY_ASSIGN(const wire::SocketOpened opened,
                co_await Call(wire::OpenSocket{.port = port, .wait_ms = kConnectMillis}));
  if (opened.accepted) co_return Ok();
  co_return MakeError(ErrorKind::kGuest, "nothing listens on port ", port, " in the sandbox")
      .Because(reason::kPortNotListening);
}

Async<size_t> PortStream::ReadSome(std::span<char> buffer, Deadline deadline) {
  const auto length = static_cast<uint32_t>(std::min(buffer.size(), wire::kSocketChunkBytes));
  while (!Passed(deadline)) {
    CO_TRY_ASSIGN(
        const wire::SocketData reply,
        co_await Call(wire::ReadSocket{.length = length, .wait_ms = WaitMillis(deadline)}));
    if (reply.data.size() > length) {
      co_return channel::GuestChannel::Violation("more data than was asked for");
    }
    if (!reply.data.empty() || reply.ended) co_return reply.data.copy(buffer.data(), length);
  }
  co_return TimedOut();
}

Async<> PortStream::Write(std::string_view data, Duration timeout) {
  for (Deadline deadline = After(timeout); !data.empty();) {
    if (Passed(deadline)) co_return TimedOut();
    const std::string_view chunk = data.substr(0, wire::kSocketChunkBytes);
    CO_TRY_ASSIGN(const wire::InputAccepted accepted,
                  co_await Call(wire::WriteSocket{.data = std::string(chunk),
                                                  .wait_ms = WaitMillis(deadline)}));
    if (accepted.bytes > chunk.size()) {
      co_return channel::GuestChannel::Violation("more data accepted than was sent");
    }
    if (accepted.bytes > 0) deadline = After(timeout);
    data.remove_prefix(accepted.bytes);
  }
  co_return Ok();
}

void PortStream::ShutdownWrite() {
  if (guest_) guest_->Post(wire::ShutdownSocket{socket_});
}

void PortStream::Close() {
  if (guest_) guest_->Post(wire::CloseSocket{socket_});
  guest_.reset();
  place_.reset();
}

}  // namespace space::guest_io
