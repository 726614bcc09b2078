// A TCP connection to a port inside a sandbox, carried by the guest channel.
//
// A read or write is one call of the guest, so nothing is buffered here, and a stream has at most
// two calls open. A guest that is slow to answer can overrun a deadline, or Close, by the guest
// timeout.
#pragma once

#include "guest_io/guest_handle.h"
#include "io/stream.h"

namespace space::guest_io {

class PortStream final : public Stream {
 public:
  // It holds `guest` and `place` until it is closed.
  PortStream(Guest guest, Guard<PortStream> place);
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

  std::optional<Guest> guest_;
  Guard<PortStream> place_;
  uint64_t socket_;
};

}  // namespace space::guest_io
