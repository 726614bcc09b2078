// Frames on the guest channel, a byte stream that a snapshot or a crash can cut at any byte.
//
//   F5 | type: u8 | call id: u32 | payload length: u32 | payload | FA
//
// The host sends requests, and the guest sends one reply to each. To join a stream that may have
// been cut, the host sends ResyncPadding() and then a Hello. The zeros complete any torn request,
// which then lacks its last byte and is discarded. The guest answers a Hello with the bare nonce
// from it and then the reply; the host discards whatever comes before the nonce.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"
#include "wire/codec.h"

namespace space::wire {

inline constexpr size_t kMaxRequestBytes = 512 * kKiB;
inline constexpr size_t kMaxReplyBytes = 2 * kMiB;
inline constexpr size_t kFrameOverhead = 11;
inline constexpr size_t kHeaderBytes = kFrameOverhead - 1;

// A request's type is its kOp. These are the types of replies.
inline constexpr uint8_t kReplyOk = 0x80;
inline constexpr uint8_t kReplyError = 0x81;

struct Frame {
  uint8_t type = 0;
  uint32_t call = 0;
  std::string payload;
};

// Valid until its decoder is next fed.
struct FrameView {
  uint8_t type = 0;
  uint32_t call = 0;
  std::string_view payload;
};

std::string EncodeFrame(const Frame& frame);
// Makes a frame of `bytes`, which are kHeaderBytes of padding and then the payload.
std::string CloseFrame(uint8_t type, uint32_t call, std::string bytes);
std::string ResyncPadding();

class FrameDecoder {
 public:
  explicit FrameDecoder(size_t max_payload) : max_payload_(max_payload) {}

  void Feed(std::string_view bytes);
  // The next whole frame, if there is one. An error consumes the bad bytes, so decoding can go on.
  Result<std::optional<FrameView>> NextView();
  Result<std::optional<Frame>> Next();

 private:
  size_t max_payload_;
  std::string buffer_;
  size_t start_ = 0;
};

// The type and payload of a reply, to and from the Result that it carries.
Frame ErrorReply(const Error& error);
Error ParseErrorReply(std::string_view payload);

template <typename Reply>
Frame MakeReply(const Result<Reply>& result) {
  return result ? Frame{.type = kReplyOk, .payload = Encode(*result)} : ErrorReply(result.error());
}

// The same as a whole frame, without copying its payload again.
template <typename Reply>
std::string EncodeReply(uint32_t call, const Result<Reply>& result) {
  if (!result) return EncodeFrame({kReplyError, call, ErrorReply(result.error()).payload});
  std::string bytes(kHeaderBytes, '\0');
  Encoder(&bytes).Put(*result);
  return CloseFrame(kReplyOk, call, std::move(bytes));
}

}  // namespace space::wire
