#include "guest/port.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <array>

namespace space::guest {

// Edge-triggered, because the port reports a hang-up for as long as no host is connected.
Port::Port(EventLoop* loop, Fd fd, std::function<void(wire::Frame)> request)
    : loop_(loop),
      fd_(std::move(fd)),
      request_(std::move(request)),
      watch_(loop->Watch(fd_.get(), EPOLLIN | EPOLLOUT | EPOLLET, [this] {
        Flush();
        Receive();
      })) {}

void Port::Send(std::string bytes) {
  unsent_.push_back(std::move(bytes));
  Flush();
}

void Port::DropUnsent() {
  unsent_.clear();
  sent_of_first_ = 0;
}

void Port::Receive() {
  static std::array<char, 64 * kKiB> buffer;
  // The limit gives processes their turn during a large upload.
  for (size_t received = 0; received < kMiB;) {
    const ssize_t count = read(fd_.get(), buffer.data(), buffer.size());
    if (count <= 0) return;
    received += count;
    decoder_.Feed(std::string_view(buffer.data(), count));
    for (;;) {
      Result<std::optional<wire::Frame>> frame = decoder_.Next();
      if (!frame) continue;  // Padding, or what a cut connection left.
      std::optional<wire::Frame>& whole = *frame;
      if (!whole) break;
      request_(std::move(*whole));
    }
  }
  read_again_ = loop_->After(1ms, [this] { Receive(); });
}

void Port::Flush() {
  while (!unsent_.empty()) {
    const std::string_view rest = std::string_view(unsent_.front()).substr(sent_of_first_);
    const ssize_t count = write(fd_.get(), rest.data(), rest.size());
    if (count <= 0) {
      // No event follows a failure for lack of memory.
      if (errno != EAGAIN) write_again_ = loop_->After(10ms, [this] { Flush(); });
      return;
    }
    sent_of_first_ += count;
    if (static_cast<size_t>(count) == rest.size()) {
      unsent_.pop_front();
      sent_of_first_ = 0;
    }
  }
}

}  // namespace space::guest
