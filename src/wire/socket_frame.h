// A reply to ReadSocket that is built around its data, so that the agent need not copy the data.
#pragma once

#include <array>
#include <span>

#include "wire/frame.h"
#include "wire/messages.h"

namespace space::wire {

class SocketFrame {
 public:
  // Where the data goes.
  std::span<char> room() { return std::span(bytes_).subspan(kBefore, kChunkBytes); }
  // Says how much of the room was filled. 0 means that the stream has ended.
  void Fill(size_t count) { count_ = count; }
  // The same bytes as EncodeReply gives for SocketData. They are valid until the room is reused.
  std::string_view Close(uint32_t call);

 private:
  static constexpr size_t kBefore = kHeaderBytes + sizeof(uint32_t);
  static constexpr size_t kAfter = 2;  // `ended`, and the frame's last byte.

  std::array<char, kBefore + kChunkBytes + kAfter> bytes_{};
  size_t count_ = 0;
};

}  // namespace space::wire
