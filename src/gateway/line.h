// A TCP connection, to the guest or to an upstream, which may have TLS on top.
#pragma once

#include "io/input.h"
#include "tls/stream.h"

namespace space::gateway {

// How long a write may block on a peer that has stopped reading.
inline constexpr Duration kStallTimeout = 1h;
// How long a TLS handshake may take, or the rest of a head once it has begun.
inline constexpr Duration kOpeningTimeout = 60s;

class Line {
 public:
  Line(const Executor& executor, Fd socket);
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  // Once TLS has been started, these read and write plaintext.
  Input& input() { return plain_ ? *plain_ : raw_; }
  Async<> Write(std::string_view data) {
    if (*lease_end_ != kNever && Passed(*lease_end_)) Reset();
    written_ += data.size();
    return input().stream()->Write(data, kStallTimeout);
  }
  // A write after the lease ends resets the line. Timers alone could fire too late after a freeze.
  void WriteOnlyUntil(const Deadline* lease_end) { lease_end_ = lease_end; }
  // Half-closes the connection: the peer reads to the end, and can still send.
  Task<> Finish();

  // The caller does the handshake.
  tls::TlsStream& StartTls();
  bool has_tls() const { return tls_.has_value(); }
  // As agreed by ALPN, or empty.
  std::string_view protocol() const { return tls_ ? tls_->protocol() : ""; }

  // Both fail every pending call. Reset also discards what the kernel has not yet sent.
  void Close() { socket_.Close(); }
  void Reset();

  // Nothing has come from the peer, not even its close.
  bool IsQuiet();
  bool PeerHasClosed();
  // A counter that grows whenever bytes are read or written.
  uint64_t activity() const { return raw_.total() + written_; }

 private:
  bool HasEvents(int16_t events);

  SocketStream socket_;
  Input raw_;
  std::optional<tls::TlsStream> tls_;
  std::optional<Input> plain_;
  uint64_t written_ = 0;
  const Deadline* lease_end_ = &kNever;
};

}  // namespace space::gateway
