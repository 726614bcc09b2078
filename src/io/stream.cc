#include "io/stream.h"

#include <sys/socket.h>

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace space {
namespace {

Error Closed() { return MakeError(ErrorKind::kUnavailable, "the connection is closed"); }

}  // namespace

AsyncFd::AsyncFd(const Executor& executor, Fd fd) : descriptor_(executor) {
  // If this fails the descriptor stays closed, which every wait reports.
  boost::system::error_code error;
  if (!descriptor_.assign(fd.get(), error)) fd.Release();
}

Async<> AsyncFd::WaitReadable(Deadline deadline) {
  return Wait(asio::posix::descriptor_base::wait_read, reading_, deadline);
}

Async<> AsyncFd::WaitWritable(Deadline deadline) {
  return Wait(asio::posix::descriptor_base::wait_write, writing_, deadline);
}

Async<> AsyncFd::Wait(asio::posix::descriptor_base::wait_type type,
                      std::shared_ptr<Direction> direction, Deadline deadline) {
  if (!descriptor_.is_open()) co_return Closed();
  if (deadline == kNever) {
    boost::system::error_code ignored;
    co_await descriptor_.async_wait(type, asio::redirect_error(asio::use_awaitable, ignored));
    co_return descriptor_.is_open() ? Ok() : Closed();
  }
  // A wait that timed out stays armed, and the next wait reuses it.
  if (!std::exchange(direction->armed, true)) {
    descriptor_.async_wait(type, [direction](boost::system::error_code) {
      direction->armed = false;
      direction->ready.NotifyAll();
    });
  }
  const bool ready = co_await direction->ready.Wait(deadline);
  if (!descriptor_.is_open()) co_return Closed();
  if (!ready) co_return MakeError(ErrorKind::kTimeout, "timed out");
  co_return Ok();
}

void AsyncFd::Close() {
  boost::system::error_code ignored;
  std::ignore = descriptor_.close(ignored);
}

Async<size_t> SocketStream::ReadSome(std::span<char> buffer, Deadline deadline) {
  // A peer that always has more data must neither starve other tasks nor outlast the deadline.
  // Waiting also yields, and ends at once if data has arrived since the last read.
  if (drained_ && (deadline == kNever || !Passed(deadline))) {
    CO_TRY(co_await fd_.WaitReadable(deadline));
  } else {
    co_await Yield();
    if (Passed(deadline)) co_return MakeError(ErrorKind::kTimeout, "timed out");
  }
  for (;;) {
    if (fd_.get() < 0) co_return Closed();
    const ssize_t count = recv(fd_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    drained_ = count < std::ssize(buffer);
    if (count >= 0) co_return count;
    if (errno != EAGAIN) co_return SystemError("reading").As(ErrorKind::kUnavailable);
    CO_TRY(co_await fd_.WaitReadable(deadline));
  }
}

Async<> SocketStream::Write(std::string_view data, Duration timeout) {
  while (!data.empty()) {
    if (fd_.get() < 0) co_return Closed();
    const ssize_t count = send(fd_.get(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      data.remove_prefix(count);
    } else if (errno == EAGAIN) {
      CO_TRY(co_await fd_.WaitWritable(After(timeout)));
    } else {
      co_return SystemError("writing").As(ErrorKind::kUnavailable);
    }
  }
  co_return Ok();
}

void SocketStream::ShutdownWrite() { shutdown(fd_.get(), SHUT_WR); }

}  // namespace space
