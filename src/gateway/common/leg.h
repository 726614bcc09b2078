// One request and its response, between the gateway and one peer, in either version of HTTP. An
// exchange has two: the guest's and the upstream's.
//
// Reads return only what has already arrived, and writes are buffered until Flush. So data that
// arrived together is sent together, and no more is read until it has been sent.
#pragma once

#include <functional>

#include "gateway/common/head.h"
#include "io/task.h"

namespace space::gateway {

class Leg {
 public:
  virtual ~Leg() = default;

  // Skips informational responses other than 101.
  virtual Async<Head> ReadHead() = 0;
  // Valid until the next call. Empty at the end of the body; nullopt if no more has arrived yet.
  virtual Result<std::optional<std::string_view>> ReadBody() = 0;
  virtual Async<> AwaitBody() = 0;
  virtual http::Fields TakeTrailers() = 0;

  // A head with no body, unless it is informational, ends the message.
  virtual void WriteHead(const Head& head) = 0;
  virtual void WriteBody(std::string_view piece) = 0;
  virtual void WriteEnd(const http::Fields& trailers) = 0;
  virtual Async<> Flush() = 0;

  // Abort fails every pending call. The peer can tell that an unfinished message was cut short.
  enum class Because : uint8_t { kUnwanted, kBroken, kUnprocessed };
  virtual void Abort(Because because) = 0;
  // True if the upstream sent no response, and said that it did not act on the request.
  virtual bool unprocessed() const { return false; }

  // Called if the peer cancels the request, in protocols that can signal that.
  std::function<void()> on_cancel;
};

}  // namespace space::gateway
