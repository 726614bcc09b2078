#include "channel/guest_channel.h"

#include <array>

#include "base/crypto.h"
#include "base/reasons.h"
#include "channel/guest_error.h"

namespace space::channel {
namespace {

constexpr size_t kMaxOpenCalls = 1024;
constexpr size_t kMaxOverdue = 32;
// More than the socket and the virtual device can hold from an earlier connection.
constexpr size_t kMaxStaleBytes = 8 * kMiB;

Error Silent(Duration timeout) {
  return MakeError(ErrorKind::kGuest, "the sandbox's agent did not answer within ",
                   FormatDuration(timeout))
      .Because(reason::kGuestUnresponsive);
}

Error Lost() {
  return MakeError(ErrorKind::kUnavailable, "the connection to the sandbox was lost");
}

}  // namespace

class GuestChannel::Connection {
 public:
  Connection(std::shared_ptr<Stream> stream, std::string nonce)
      : stream_(std::move(stream)), nonce_(std::move(nonce)) {}

  bool usable() const { return greeted_ && !failure_; }
  bool held() const { return held_ && !failure_; }
  bool detached() const { return !stream_ && !failure_; }

  void Detach() {
    if (held() && stream_) std::exchange(stream_, nullptr)->Close();
  }
  void Attach(std::shared_ptr<Stream> stream) { stream_ = std::move(stream); }
  void SetStalled(bool stalled) {
    if (std::exchange(stalled_, stalled)) ++thaws_;
  }

  Async<> Greet(Duration timeout) {
    const std::string hello = wire::Encode(wire::Hello{.nonce = nonce_});
    CO_TRY_ASSIGN(const auto welcome,
                  co_await Decoded<wire::Welcome>(Exchange(wire::Hello::kOp, hello, timeout)));
    if (welcome.version == 0 || welcome.version > wire::kProtocolVersion) {
      co_return MakeError(ErrorKind::kGuest, "the sandbox's agent speaks protocol version ",
                          welcome.version, ", which this server does not know");
    }
    greeted_ = true;
    co_return Ok();
  }

  Async<std::string> Exchange(uint8_t op, std::string payload, Duration timeout) {
    // What frees something must get through when the limit is reached.
    const bool frees = op == wire::DetachReader::kOp || op == wire::CloseSocket::kOp ||
                       op == wire::CloseFile::kOp || op == wire::Signal::kOp ||
                       op == wire::Freeze::kOp || op == wire::Thaw::kOp;
    if (calls_.size() >= (frees ? 2 : 1) * kMaxOpenCalls) {
      co_return MakeError(ErrorKind::kExhausted, "the sandbox already has ", kMaxOpenCalls,
                          " requests and streams open");
    }
    Deadline deadline = After(timeout);
    const uint32_t id = ++last_call_;
    const auto call = std::make_shared<OpenCall>();
    calls_[id] = call;
    Queue(op, wire::EncodeFrame({op, id, std::move(payload)}));
    const uint64_t replies_before = replies_;
    for (uint64_t thaws_before = thaws_; !call->reply && !failure_;) {
      if (co_await call->answered.Wait(deadline) || call->reply) continue;
      // The time that the host held the guest does not count against it.
      if (std::exchange(thaws_before, thaws_) != thaws_ || held_ || stalled_) {
        deadline = After(timeout);
        continue;
      }
      // One slow request need not cost the others their streams. Its reply may still come.
      if (replies_ > replies_before && ++overdue_ <= kMaxOverdue) co_return Silent(timeout);
      Fail(Silent(timeout));
    }
    if (!call->reply) co_return failure_.value_or(Lost());
    if (call->reply->type == wire::kReplyError) co_return GuestError(call->reply->payload);
    if (op == wire::Freeze::kOp) held_ = true;
    co_return std::move(call->reply->payload);
  }

  void Fail(const Error& error) {
    if (failure_) return;
    failure_ = error;
    if (stream_) stream_->Close();
    outbox_.clear();
    parked_.reset();
    queued_.NotifyAll();
    for (const auto& [id, call] : std::exchange(calls_, {})) call->answered.NotifyAll();
  }

  static Task<> ReadAll(std::shared_ptr<Connection> self) {
    const std::shared_ptr<Stream> stream = self->stream_;
    const Result<> ended = co_await self->ReadReplies(stream.get());
    if (stream == self->stream_) self->Fail(ended ? Lost() : ended.error());
  }

  // Callers do not write by themselves, so a guest that reads slowly cannot outlast their
  // deadlines.
  static Task<> WriteAll(std::shared_ptr<Connection> self, bool pads) {
    // One copy for all, because a new server pads thousands of channels at once.
    static const std::string kPadding = wire::ResyncPadding();
    if (const auto stream = self->stream_; pads && !co_await stream->Write(kPadding, 24h))
      self->Fail(Lost());
    while (!self->failure_) {
      if (self->outbox_.empty()) {
        co_await self->queued_.Wait(kNever);
        continue;
      }
      const std::string bytes = std::move(self->outbox_.front());
      self->outbox_.pop_front();
      const std::shared_ptr<Stream> stream = self->stream_;
      if (!stream || !co_await stream->Write(bytes, 24h)) self->Fail(Lost());
    }
  }

 private:
  struct OpenCall {
    std::optional<wire::Frame> reply;
    Condition answered;
  };

  // Nothing is sent between a Freeze and its Thaw.
  void Queue(uint8_t op, std::string bytes) {
    if (parked_ && op != wire::Thaw::kOp) return parked_->push_back(std::move(bytes));
    outbox_.push_back(std::move(bytes));
    if (op == wire::Freeze::kOp) parked_.emplace();
    if (op == wire::Thaw::kOp && parked_) {
      std::ranges::move(*parked_, std::back_inserter(outbox_));
      parked_.reset();
      held_ = false;
      ++thaws_;
    }
    queued_.NotifyAll();
  }

  // Returns what followed the nonce.
  Async<std::string> SkipStaleBytes(Stream* stream, std::span<char> buffer) {
    std::string window;
    for (size_t skipped = 0; skipped <= kMaxStaleBytes;) {
      const size_t count = (co_await stream->ReadSome(buffer, kNever)).value_or(0);
      if (count == 0) co_return Lost();
      window.append(buffer.data(), count);
      if (const size_t at = window.find(nonce_); at != std::string::npos) {
        co_return window.substr(at + nonce_.size());
      }
      window.erase(0, window.size() - std::min(window.size(), nonce_.size()));
      skipped += count;
    }
    co_return Violation("no answer to the handshake among its data");
  }

  Async<> ReadReplies(Stream* stream) {
    // Not zeroed, so that a guest whose replies are small costs only one page of it.
    const auto storage = std::make_unique_for_overwrite<std::array<char, 64 * kKiB>>();
    const std::span<char> buffer = *storage;
    wire::FrameDecoder decoder(wire::kMaxReplyBytes);
    if (!greeted_) {
      CO_TRY_ASSIGN(const std::string first, co_await SkipStaleBytes(stream, buffer));
      decoder.Feed(first);
    }
    for (;;) {
      CO_TRY(Deliver(decoder));
      const size_t count = (co_await stream->ReadSome(buffer, kNever)).value_or(0);
      if (count == 0) co_return Ok();
      decoder.Feed(std::string_view(buffer.data(), count));
    }
  }

  Result<> Deliver(wire::FrameDecoder& decoder) {
    for (;;) {
      Result<std::optional<wire::Frame>> next = decoder.Next();
      if (!next) return Violation(next.error().message);
      std::optional<wire::Frame>& frame = *next;
      if (!frame) return Ok();
      const auto call = calls_.find(frame->call);
      if (call == calls_.end() ||
          (frame->type != wire::kReplyOk && frame->type != wire::kReplyError)) {
        return Violation("a frame that answers no request");
      }
      call->second->reply = std::move(frame);
      call->second->answered.NotifyAll();
      calls_.erase(call);
      ++replies_;
      // Otherwise a guest that answers without reading could make the outbox grow for ever.
      if (outbox_.size() > calls_.size()) return Violation("an answer before its request");
    }
  }

  std::shared_ptr<Stream> stream_;
  std::string nonce_;
  bool greeted_ = false;
  std::optional<Error> failure_;
  uint32_t last_call_ = 0;
  uint64_t replies_ = 0;
  size_t overdue_ = 0;
  std::map<uint32_t, std::shared_ptr<OpenCall>> calls_;
  std::deque<std::string> outbox_;
  std::optional<std::vector<std::string>> parked_;
  bool held_ = false;  // The guest has answered a Freeze.
  bool stalled_ = false;
  uint64_t thaws_ = 0;
  Condition queued_;
};

GuestChannel::GuestChannel(const Executor& executor, Dial dial, bool untouched)
    : dial_(std::move(dial)), untouched_(untouched), pumps_(executor) {}

GuestChannel::~GuestChannel() { Close(Lost()); }

Error GuestChannel::Violation(std::string_view what) {
  return MakeError(ErrorKind::kGuest, "the sandbox broke the agent's protocol: ", what)
      .Because(reason::kGuestProtocolError);
}

bool GuestChannel::connected() const { return connection_ && connection_->usable(); }

Async<> GuestChannel::Connect(Duration timeout) {
  const Deadline deadline = After(timeout);
  const Semaphore::Permit lock = co_await connecting_.Acquire(deadline);
  if (closed_) co_return *closed_;
  if (connected()) co_return Ok();
  const auto left = floor<Duration>(deadline - std::chrono::steady_clock::now());
  if (!lock || left < timeout / 10) co_return Silent(timeout);

  const Result<std::shared_ptr<Stream>> stream = co_await dial_(deadline);
  if (closed_) co_return *closed_;
  if (!stream) co_return stream.error().kind == ErrorKind::kTimeout ? Silent(timeout) : Lost();
  const auto connection = std::make_shared<Connection>(*stream, RandomBytes(wire::kNonceBytes));
  connection_ = connection;
  connection->SetStalled(stalled_);
  pumps_.Spawn(Connection::ReadAll(connection));
  pumps_.Spawn(Connection::WriteAll(connection, !std::exchange(untouched_, false)));
  Result<> greeted =
      co_await connection->Greet(std::min(timeout, ceil<std::chrono::seconds>(left) + 0ms));
  if (!greeted) connection->Fail(greeted.error());
  co_return greeted;
}

Async<std::string> GuestChannel::Exchange(uint8_t op, std::string payload, Duration timeout) {
  if (payload.size() > wire::kMaxRequestBytes) {
    co_return MakeError(ErrorKind::kTooLarge, "the request is too large to send to the sandbox");
  }
  if (!connected()) CO_TRY(co_await Connect(timeout));
  const std::shared_ptr<Connection> connection = connection_;
  co_return co_await connection->Exchange(op, std::move(payload), timeout);
}

Async<> GuestChannel::Hold(Duration timeout) {
  if (connection_ && connection_->held()) co_return Ok();
  const Result<wire::Done> frozen = co_await Call(wire::Freeze{}, timeout);
  if (!frozen) Interrupt(frozen.error());
  co_return frozen ? Ok() : frozen.error();
}

void GuestChannel::Detach() {
  if (connection_) connection_->Detach();
}

Async<> GuestChannel::Release(Duration timeout) {
  if (const std::shared_ptr<Connection> connection = connection_;
      connection && connection->detached()) {
    const Result<std::shared_ptr<Stream>> stream = co_await dial_(After(timeout));
    if (!stream) connection->Fail(Lost());
    if (connection->detached()) {
      connection->Attach(*stream);
      pumps_.Spawn(Connection::ReadAll(connection));
    }
  }
  if (!connected()) CO_TRY(co_await Connect(timeout));
  CO_TRY(co_await Call(wire::Thaw{ToMicros(Now())}, timeout));
  co_return Ok();
}

void GuestChannel::SetStalled(bool stalled) {
  stalled_ = stalled;
  if (connection_) connection_->SetStalled(stalled);
}

void GuestChannel::Interrupt(const Error& reason) {
  if (!connection_) return;
  if (connection_->held()) untouched_ = true;
  connection_->Fail(reason);
}

void GuestChannel::Close(const Error& reason) {
  if (!closed_) closed_ = reason;
  if (connection_) connection_->Fail(reason);
}

}  // namespace space::channel
