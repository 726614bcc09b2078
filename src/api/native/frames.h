// The frames of a session's stream, which are the same over SSE and WebSocket.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "guest_io/files.h"
#include "guest_io/process_io.h"

namespace space::api::native {

struct Frame {
  std::string type;
  std::string json;
  std::optional<uint64_t> id;  // What a client resumes after.
};

Frame MakeFrame(std::string_view type, json::object fields);
Frame ClosedFrame(std::string_view reason);
// The frames that end a stream with an error.
std::vector<Frame> FailureFrames(const Error& error);

// "exited", "signaled" or "timed_out".
std::string_view ExitStatusName(guest_io::ExitStatus status);
std::string_view FileEventName(guest_io::FileEventKind kind);

class FrameSource {
 public:
  virtual ~FrameSource() = default;

  // The first call does not wait. Later ones wait some seconds at most, and may return nothing.
  virtual Async<std::vector<Frame>> Next() = 0;
  // The "closed" frame has been returned.
  bool ended() const { return ended_; }

 protected:
  bool ended_ = false;
};

// `after` is the id of a frame, or 0. An id holds the sandbox's epoch, and one from another epoch
// starts the stream over. Without `follow`, it ends with what had been printed when it began.
// Knowing the `pid` saves asking the guest for the first frames.
std::shared_ptr<FrameSource> ProcessFrames(guest_io::Guest guest, std::string session,
                                           std::string process, uint64_t after, bool follow,
                                           int32_t pid = 0);
std::shared_ptr<FrameSource> WatchFrames(guest_io::Guest guest, std::string id, uint64_t after);

}  // namespace space::api::native
