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
// Only so many of a sandbox's streams overlap their chunks, which leaves the channel's calls to
// commands.
constexpr size_t kOverlappingStreams = 16;

Error Closed() {
  return MakeError(ErrorKind::kUnavailable, "the connection to the port is closed");
}
Error TimedOut() { return MakeError(ErrorKind::kTimeout, "timed out"); }

uint32_t WaitMillis(Deadline deadline) {
  return std::clamp(ceil<Duration>(deadline - After(0ms)), 0ms, kLongestWait).count();
}

// Nobody may be waiting for this call. If the channel has no room for it, a reader could wait for
// ever for an answer to the data, so the connection is ended.
Async<wire::SocketCredit> SendOrClose(Guest guest, wire::SendToSocket request) {
  Result<wire::SocketCredit> credit = co_await guest.Call(request);
  if (!credit && credit.error().kind == ErrorKind::kExhausted)
    guest.Post(wire::CloseSocket{request.socket});
  co_return credit;
}

}  // namespace

// The socket's number is random, so that it cannot name another socket after a reconnect.
PortStream::PortStream(Guest guest, Guard<PortStream> place, size_t others)
    : guest_(std::move(guest)),
      place_(std::move(place)),
      socket_(wire::Decoder(RandomBytes(sizeof(socket_))).Read<uint64_t>()),
      in_flight_(others < kOverlappingStreams ? 2 : 1) {}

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

// The agent answers a read that does not wait at once, so such reads get their data in order. A
// read that waits is always alone.
Async<> PortStream::Receive(Deadline deadline) {
  const wire::ReadSocket read{.socket = socket_, .length = wire::kChunkBytes};
  Result<wire::SocketData> reply = Closed();
  if (reads_.empty()) {
    reply = co_await Call(wire::ReadSocket{.length = read.length, .wait_ms = WaitMillis(deadline)});
  } else {
    reply = co_await reads_.front().Get();
    reads_.pop_front();
  }
  if (!guest_) co_return Closed();
  if (!reply) co_return reply.error();
  if (reply->data.size() > read.length)
    co_return channel::GuestChannel::Violation("more data than was asked for");
  received_ = std::move(*reply);
  taken_ = 0;
  const bool bulk = received_.data.size() >= wire::kSocketChunkBytes;
  while (bulk && reads_.size() < in_flight_) reads_.push_back(guest_->Begin(read));
  co_return Ok();
}

Async<size_t> PortStream::ReadSome(std::span<char> buffer, Deadline deadline) {
  if (!guest_) co_return Closed();
  while (taken_ == received_.data.size() && !received_.ended) {
    if (Passed(deadline)) co_return TimedOut();
    CO_TRY(co_await Receive(deadline));
  }
  const size_t count = received_.data.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  if (taken_ == received_.data.size()) {  // An idle connection keeps no buffer.
    std::string().swap(received_.data);
    taken_ = 0;
  }
  co_return count;
}

Async<> PortStream::AwaitCredit() {
  const Result<wire::SocketCredit> credit = co_await writes_.front().Get();
  writes_.pop_front();
  if (!guest_) co_return Closed();
  if (credit) limit_ = std::max(limit_, credit->limit);
  co_return credit.status();
}

Async<size_t> PortStream::SendAhead(std::string_view data, Deadline deadline) {
  data = data.substr(0, wire::kChunkBytes);
  while (!writes_.empty() && (writes_.size() >= in_flight_ || sent_ + data.size() > limit_))
    CO_TRY(co_await AwaitCredit());
  data = data.substr(0, limit_ - sent_);
  const bool first = sent_ == 0;
  writes_.push_back(guest_->Background(
      SendOrClose(*guest_, {socket_, sent_, std::string(data), WaitMillis(deadline)})));
  sent_ += data.size();
  if (!first) co_return data.size();
  const Result<> known = co_await AwaitCredit();
  old_agent_ = !known && known.error().kind == ErrorKind::kUnsupported;
  if (old_agent_) co_return 0;
  CO_TRY(known);
  co_return data.size();
}

Async<size_t> PortStream::SendAndWait(std::string_view data, Deadline deadline) {
  data = data.substr(0, wire::kSocketChunkBytes);
  CO_TRY_ASSIGN(
      const wire::InputAccepted accepted,
      co_await Call(wire::WriteSocket{.data = std::string(data), .wait_ms = WaitMillis(deadline)}));
  if (accepted.bytes > data.size())
    co_return channel::GuestChannel::Violation("more data accepted than was sent");
  co_return accepted.bytes;
}

Async<> PortStream::Write(std::string_view data, Duration timeout) {
  for (Deadline deadline = After(timeout); !data.empty();) {
    if (!guest_) co_return Closed();
    if (Passed(deadline)) co_return TimedOut();
    CO_TRY_ASSIGN(const size_t taken,
                  co_await (old_agent_ ? SendAndWait(data, deadline) : SendAhead(data, deadline)));
    if (taken > 0) deadline = After(timeout);
    data.remove_prefix(taken);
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
