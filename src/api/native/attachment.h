// A client attached to a session by WebSocket: frames go out, and input and control come in.
#pragma once

#include <deque>

#include "api/native/frames.h"
#include "http/websocket.h"

namespace space::api::native {

class Attachment {
 public:
  Attachment(std::shared_ptr<http::WebSocket> socket, guest_io::Guest guest, std::string session)
      : socket_(std::move(socket)), guest_(std::move(guest)), session_(std::move(session)) {}

  // Until the source ends or the client leaves.
  Task<> Run(std::shared_ptr<FrameSource> source);

 private:
  struct Input {
    int64_t sequence = 0;
    std::optional<std::string> data;  // None closes stdin.
  };

  Task<> ReadClient();
  Async<> Obey(json::object frame);
  Task<> Enqueue(Input input);
  Task<> FeedInput();
  Task<> Send(std::vector<Frame> frames);
  Task<> Acknowledge(std::string_view type, int64_t sequence, Result<> outcome);
  Task<> Finish();

  std::shared_ptr<http::WebSocket> socket_;
  guest_io::Guest guest_;
  std::string session_;
  // Input waits here, so that a process which does not read cannot hold up a signal behind it.
  std::deque<Input> inputs_;
  size_t input_bytes_ = 0;
  Condition changed_;
  bool finished_ = false;
};

}  // namespace space::api::native
