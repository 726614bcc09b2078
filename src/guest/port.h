// The guest's end of the channel. wire/frame.h describes the bytes.
#pragma once

#include <deque>
#include <functional>

#include "guest/event_loop.h"
#include "wire/frame.h"

namespace space::guest {

class Port {
 public:
  Port(EventLoop* loop, Fd fd, std::function<void(wire::Frame)> request);

  void Send(std::string bytes);
  // Forgets what is not sent yet, even the rest of a frame.
  void DropUnsent();

 private:
  void Receive();
  void Flush();

  EventLoop* loop_;
  Fd fd_;
  std::function<void(wire::Frame)> request_;
  Subscription watch_;
  Subscription read_again_;
  Subscription write_again_;
  wire::FrameDecoder decoder_{wire::kMaxRequestBytes};
  std::deque<std::string> unsent_;  // The host limits its open calls, which limits this.
  size_t sent_of_first_ = 0;
};

}  // namespace space::guest
