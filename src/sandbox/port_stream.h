// A TCP connection to a port inside a sandbox, carried by the guest channel.
//
// A read or write is one call of the guest, so nothing is buffered here, and a stream has at most
// two calls open. A guest that is slow to answer can overrun a deadline, or Close, by the guest
// timeout.
#pragma once

#include "io/stream.h"
#include "sandbox/guest.h"

namespace space::sandbox {

class PortStream final : public Stream {
 public:
  // It holds `guest` and `place` until it is closed.
  PortStream(Guest guest, std::shared_ptr<void> place);
  ~PortStream() override { Close(); }

  // Once, first. A port where nothing listens is kGuest.
  Async<> Connect(uint16_t port);

  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override;
  Async<> Write(std::string_view data, Duration patience) override;
  void ShutdownWrite() override;
  void Close() override;

 private:
  template <typename Request>
  Async<typename Request::Reply> Call(Request request);

  std::optional<Guest> guest_;
  std::shared_ptr<void> place_;
  uint64_t socket_;
};

}  // namespace space::sandbox
