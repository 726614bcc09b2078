// A TCP connection to a port inside a sandbox, carried by the guest channel.
//
// In a bulk transfer it keeps a few chunks in flight each way, and buffers no more than those. So a
// Write may return before the guest has the data, and a later Write reports its failure. An idle or
// stalled stream has at most two calls open. A guest that is slow to answer can overrun a deadline,
// or Close, by the guest timeout.
#pragma once

#include <deque>

#include "guest_io/guest_handle.h"
#include "io/stream.h"
#include "wire/socket_messages.h"

namespace space::guest_io {

class PortStream final : public Stream {
 public:
  // It holds `guest` and `place` until it is closed. `others` counts the sandbox's other streams.
  PortStream(Guest guest, Guard<PortStream> place, size_t others);
  ~PortStream() override { Close(); }

  // Call this first, and once. It fails with kGuest if nothing listens on the port.
  Async<> Connect(uint16_t port);

  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override;
  Async<> Write(std::string_view data, Duration timeout) override;
  void ShutdownWrite() override;
  void Close() override;

 private:
  template <typename Request>
  Async<typename Request::Reply> Call(Request request);
  Async<> Receive(Deadline deadline);
  // Each returns how much of `data` it took, which may be nothing.
  Async<size_t> SendAhead(std::string_view data, Deadline deadline);
  Async<size_t> SendAndWait(std::string_view data, Deadline deadline);
  Async<> AwaitCredit();

  std::optional<Guest> guest_;
  Guard<PortStream> place_;
  uint64_t socket_;
  size_t in_flight_;  // The most chunks, each way.

  std::deque<Future<wire::SocketData>> reads_;
  wire::SocketData received_;
  size_t taken_ = 0;  // Of `received_`.

  std::deque<Future<wire::SocketCredit>> writes_;
  uint64_t sent_ = 0;
  uint64_t limit_ = wire::kSocketChunkBytes;
  bool old_agent_ = false;
};

}  // namespace space::guest_io
