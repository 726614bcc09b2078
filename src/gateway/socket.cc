#include "gateway/socket.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <boost/asio/post.hpp>

namespace space::gateway {
namespace {

Error SocketClosed() { return MakeError(ErrorKind::kUnavailable, "the connection is closed"); }
Error SocketTimedOut() { return MakeError(ErrorKind::kTimeout, "timed out"); }

}  // namespace

// One for each event loop.
class Socket::Poller final : public asio::execution_context::service {
 public:
  using key_type = Poller;  // NOLINT(readability-identifier-naming)
  using service::service;

  bool Add(const Executor& executor, Socket* socket) {
    if (!set_) {
      Fd set(epoll_create1(EPOLL_CLOEXEC));
      if (!set) return false;
      set_.emplace(executor, set.Release());
      Arm();
    }
    const int fd = socket->fd();
    epoll_event wanted{EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET, {.fd = fd}};
    if (epoll_ctl(set_->native_handle(), EPOLL_CTL_ADD, fd, &wanted) < 0) return false;
    sockets_.resize(std::max<size_t>(sockets_.size(), fd + 1));
    sockets_[fd] = socket;
    return true;
  }

  // Closing is not enough, because the dialer may still have its copy of the descriptor.
  void Remove(int fd) {
    if (set_) epoll_ctl(set_->native_handle(), EPOLL_CTL_DEL, fd, nullptr);
    sockets_[fd] = nullptr;
  }

 private:
  void Arm() {
    set_->async_wait(asio::posix::descriptor_base::wait_read,
                     [this](boost::system::error_code /*error*/) {
                       Dispatch();
                       Arm();
                     });
  }

  void Dispatch() {
    std::array<epoll_event, 128> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const int count = epoll_wait(set_->native_handle(), buffer.data(), buffer.size(), 0);
    const std::span events(buffer.data(), std::max(count, 0));
    // Note all events first, because a task that one socket wakes may look at another.
    for (const epoll_event& event : events) sockets_[event.data.fd]->Note(event.events);
    for (const epoll_event& event : events) {
      if (Socket* socket = sockets_[event.data.fd]) socket->Wake();
    }
  }

  // Destroys the tasks that still wait.
  void shutdown() override {
    for (Socket* socket : sockets_) {
      if (socket != nullptr) socket->reader_.reset();
    }
    set_.reset();  // Asio's service for descriptors may be destroyed before this one.
  }

  std::optional<asio::posix::stream_descriptor> set_;
  std::vector<Socket*> sockets_;  // By descriptor.
};

Socket::Socket(const Executor& executor, Fd fd)
    : poller_(&asio::use_service<Poller>(asio::query(executor, asio::execution::context))),
      fd_(std::move(fd)) {
  // If this fails the socket stays closed, which every call reports.
  if (!poller_->Add(executor, this)) fd_.Reset();
}

void Socket::Note(uint32_t events) {
  constexpr uint32_t kFailed = EPOLLHUP | EPOLLERR;
  if ((events & (EPOLLPRI | EPOLLRDHUP | kFailed)) != 0) short_read_drains_ = false;
  readable_ |= (events & ~EPOLLOUT) != 0;
  writable_ |= (events & (EPOLLOUT | kFailed)) != 0;
}

// The reader runs inside this call, and may destroy the socket.
void Socket::Wake() {
  changed_.NotifyAll();
  if (readable_ && reader_) (*std::exchange(reader_, std::nullopt))();
}

Task<> Socket::AwaitReadable() {
  return asio::async_initiate<const asio::use_awaitable_t<>, void()>(
      [this](Resume resume) { reader_.emplace(std::move(resume)); }, asio::use_awaitable);
}

Async<size_t> Socket::ReadSome(std::span<char> buffer, Deadline deadline) {
  // A peer that always has more data must neither starve other tasks nor outlast the deadline.
  if (readable_) co_await Yield();
  if (deadline != kNever && Passed(deadline)) co_return SocketTimedOut();
  while (fd_) {
    if (readable_) {
      const ssize_t count = recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (count < 0 && errno != EAGAIN)
        co_return SystemError("reading").As(ErrorKind::kUnavailable);
      if (count < 0 || (count > 0 && count < std::ssize(buffer) && short_read_drains_))
        readable_ = false;
      if (count >= 0) co_return count;
    } else if (deadline == kNever) {
      co_await AwaitReadable();
    } else if (!co_await changed_.Wait(deadline)) {
      co_return SocketTimedOut();
    }
  }
  co_return SocketClosed();
}

Async<> Socket::Write(std::string_view data, Duration timeout) {
  while (!data.empty()) {
    if (!fd_) co_return SocketClosed();
    const ssize_t count = send(fd(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      data.remove_prefix(count);
      continue;
    }
    if (errno != EAGAIN) co_return SystemError("writing").As(ErrorKind::kUnavailable);
    writable_ = false;
    for (const Deadline deadline = After(timeout); fd_ && !writable_;) {
      if (!co_await changed_.Wait(deadline)) co_return SocketTimedOut();
    }
  }
  co_return Ok();
}

void Socket::ShutdownWrite() { shutdown(fd(), SHUT_WR); }

void Socket::Close() {
  if (!fd_) return;
  poller_->Remove(fd());
  fd_.Reset();
  changed_.NotifyAll();
  if (reader_) asio::post(*std::exchange(reader_, std::nullopt));
}

}  // namespace space::gateway
