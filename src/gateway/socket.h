// A TCP connection that remembers whether the kernel has anything for it.
//
// A SocketStream pays one system call for each wait, because Asio arms its descriptor again. These
// sockets share an edge-triggered epoll set instead, and Asio waits only for that set. So passing a
// message on costs one recv and one send.
#pragma once

#include <boost/asio/use_awaitable.hpp>

#include "io/stream.h"

namespace space::gateway {

class Socket final : public Stream {
 public:
  Socket(const Executor& executor, Fd fd);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() override { Close(); }

  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override;
  Async<> Write(std::string_view data, Duration timeout) override;
  void ShutdownWrite() override;
  void Close() override;

  // Negative once it is closed.
  int fd() const { return fd_.get(); }
  // True if all had been read when the event loop last asked the kernel. The peer's close counts as
  // unread.
  bool drained() const { return fd_ && !readable_; }

 private:
  class Poller;
  using Resume = asio::async_result<asio::use_awaitable_t<>, void()>::handler_type;

  Task<> AwaitReadable();
  void Note(uint32_t events);
  void Wake();

  Poller* poller_;
  Fd fd_;
  bool readable_ = false;
  bool writable_ = true;
  // A read stops short at the peer's close and at urgent data, and no event follows for the rest.
  bool short_read_drains_ = true;
  std::optional<Resume> reader_;  // One that has no deadline, and so needs no timer.
  Condition changed_;
};

}  // namespace space::gateway
