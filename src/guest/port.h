// The guest's end of the channel. wire/frame.h describes the bytes.
#pragma once

#include <deque>
#include <functional>

#include "guest/event_loop.h"
#include "wire/frame.h"

namespace space::guest {

class Port {
 public:
  Port(EventLoop* loop, std::function<void(wire::FrameView)> request, std::function<void()> hung_up)
      : loop_(loop), request_(std::move(request)), hung_up_(std::move(hung_up)) {}

  // On QEMU, one serial port serves every connection. On vsock, each connection from the host
  // replaces the last.
  Result<> OpenSerial();
  Result<> ListenOnVsock();

  void Send(std::string bytes);
  // Copies only what cannot be written at once.
  void SendBorrowed(std::string_view bytes);
  // Forgets what is not sent yet, even the rest of a frame.
  void DropUnsent();

 private:
  void Use(Fd fd);
  void Accept();
  void Receive();
  void Flush();

  EventLoop* loop_;
  Fd listener_;
  Subscription listener_watch_;
  Fd fd_;
  std::function<void(wire::FrameView)> request_;
  std::function<void()> hung_up_;
  Subscription watch_;
  Subscription read_again_;
  Subscription write_again_;
  wire::FrameDecoder decoder_{wire::kMaxRequestBytes};
  std::deque<std::string> unsent_;  // The host limits its open calls, which limits this.
  size_t sent_of_first_ = 0;
};

}  // namespace space::guest
