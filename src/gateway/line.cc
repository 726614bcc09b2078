#include "gateway/line.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/units.h"

namespace space::gateway {
namespace {

constexpr size_t kBufferBytes = 64 * kKiB;

}  // namespace

Line::Line(const Executor& executor, Fd socket)
    : socket_(executor, std::move(socket)), raw_(&socket_, kBufferBytes) {}

Task<> Line::Finish() {
  if (tls_) std::ignore = co_await tls_->SayGoodbye(kStallTimeout);
  socket_.ShutdownWrite();
}

tls::TlsStream& Line::StartTls() {
  plain_.emplace(&tls_.emplace(&raw_), kBufferBytes);
  return *tls_;
}

void Line::Reset() {
  const linger at_once{1, 0};
  setsockopt(socket_.fd().get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  Close();
}

bool Line::HasEvents(int16_t events) {
  pollfd wanted{socket_.fd().get(), events, 0};
  return wanted.fd < 0 || poll(&wanted, 1, 0) != 0;
}

bool Line::IsQuiet() {
  return input().view().empty() && raw_.view().empty() && !(tls_ && tls_->has_unread()) &&
         !HasEvents(POLLIN);
}

bool Line::PeerHasClosed() { return HasEvents(POLLRDHUP); }

}  // namespace space::gateway
