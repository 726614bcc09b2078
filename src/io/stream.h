// Byte streams. One task may read while another writes.
#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>
#include <memory>
#include <span>
#include <string_view>

#include "base/fd.h"
#include "io/task.h"

namespace space {

class Stream {
 public:
  virtual ~Stream() = default;

  // Returns 0 at the end of the stream. A passed deadline is kTimeout, and a lost peer
  // kUnavailable.
  virtual Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) = 0;
  // Writes it all. Fails if the peer takes nothing for as long as `timeout`.
  virtual Async<> Write(std::string_view data, Duration timeout) = 0;
  // The peer reads to the end, and can still send.
  virtual void ShutdownWrite() = 0;
  // Fails the reads and writes that are waiting, and all later ones.
  virtual void Close() = 0;
};

// A descriptor that tasks can wait on.
class AsyncFd {
 public:
  AsyncFd(const Executor& executor, Fd fd);

  int get() { return descriptor_.native_handle(); }
  Async<> WaitReadable(Deadline deadline);
  Async<> WaitWritable(Deadline deadline);
  void Close();
  // Hands the descriptor back. Nothing may be waiting.
  Fd Release() { return Fd(descriptor_.release()); }

 private:
  struct Direction {
    bool armed = false;
    Condition ready;
  };
  Async<> Wait(asio::posix::descriptor_base::wait_type type, std::shared_ptr<Direction> direction,
               Deadline deadline);

  asio::posix::stream_descriptor descriptor_;
  std::shared_ptr<Direction> reading_ = std::make_shared<Direction>();
  std::shared_ptr<Direction> writing_ = std::make_shared<Direction>();
};

class SocketStream final : public Stream {
 public:
  SocketStream(const Executor& executor, Fd socket) : fd_(executor, std::move(socket)) {}

  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override;
  Async<> Write(std::string_view data, Duration timeout) override;
  void ShutdownWrite() override;
  void Close() override { fd_.Close(); }

  AsyncFd& fd() { return fd_; }

 private:
  AsyncFd fd_;
  bool drained_ = false;  // The last read took all that there was.
};

}  // namespace space
