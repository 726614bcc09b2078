// The host's end of the channel to a guest agent. wire/frame.h describes the bytes.
//
// The guest is hostile. If it breaks the protocol or falls silent, the connection is dropped
// and every open call fails with kGuest. The next call connects again, which is also how a new
// server picks up a running sandbox.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "io/stream.h"
#include "wire/frame.h"
#include "wire/messages.h"

namespace space::channel {

class GuestChannel {
 public:
  using Dial = std::function<Async<std::shared_ptr<Stream>>(Deadline)>;

  // `untouched`: no request has been cut short on this channel, so the first needs no padding.
  GuestChannel(const Executor& executor, Dial dial, bool untouched);
  GuestChannel(const GuestChannel&) = delete;
  GuestChannel& operator=(const GuestChannel&) = delete;
  ~GuestChannel();

  // Calls connect by themselves. This lets the first wait for a guest that is still starting.
  Async<> Connect(Duration timeout);
  bool connected() const;

  template <typename Request>
  Async<typename Request::Reply> Call(Request request, Duration timeout) {
    return Decoded<typename Request::Reply>(Exchange(Request::kOp, wire::Encode(request), timeout));
  }
  Async<std::string> Exchange(uint8_t op, std::string payload, Duration timeout);

  template <typename Reply>
  static Async<Reply> Decoded(Async<std::string> exchange) {
    CO_TRY_ASSIGN(const std::string payload, co_await std::move(exchange));
    Result<Reply> reply = wire::Decode<Reply>(payload);
    if (!reply) co_return Violation(reply.error().message);
    co_return reply;
  }

  static Error Violation(std::string_view what);

  // Freezes the guest's commands and empties the channel. Until Release, calls wait for as long as
  // it takes. If the guest does not answer, the connection is dropped.
  Async<> Hold(Duration timeout);
  // While the guest is held, closes the stream. Release dials another, where open calls carry on.
  void Detach();
  // Thaws the guest, whoever froze it.
  Async<> Release(Duration timeout);
  // The host has stopped the guest wherever it was. Calls wait meanwhile, for as long as it takes.
  void SetStalled(bool stalled);

  // Fails every open call with `reason`.
  void Interrupt(const Error& reason);
  // Fails every open call, and every later one.
  void Close(const Error& reason);

 private:
  class Connection;

  Dial dial_;
  bool untouched_;
  bool stalled_ = false;
  std::optional<Error> closed_;
  std::shared_ptr<Connection> connection_;
  Semaphore connecting_{1};
  TaskGroup pumps_;
};

}  // namespace space::channel
