#include "wire/frame.h"

#include <algorithm>

namespace space::wire {
namespace {

constexpr char kFirstByte = '\xf5';
constexpr char kLastByte = '\xfa';

struct Header {
  char first = kFirstByte;
  uint8_t type = 0;
  uint32_t call = 0;
  uint32_t length = 0;
};
constexpr size_t kHeaderBytes = kFrameOverhead - 1;

struct ErrorMessage {
  ErrorKind kind = ErrorKind::kInternal;
  std::string message;
};

}  // namespace

std::string EncodeFrame(const Frame& frame) {
  std::string bytes;
  bytes.reserve(frame.payload.size() + kFrameOverhead);
  Encoder(&bytes).Put(Header{.type = frame.type,
                             .call = frame.call,
                             .length = static_cast<uint32_t>(frame.payload.size())});
  bytes += frame.payload;
  bytes += kLastByte;
  return bytes;
}

std::string ResyncPadding() { return std::string(kMaxRequestBytes + kFrameOverhead, '\0'); }

void FrameDecoder::Feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(start_, 0));
  buffer_ += bytes;
}

Result<std::optional<Frame>> FrameDecoder::Next() {
  const std::string_view bytes = std::string_view(buffer_).substr(start_);
  if (!bytes.empty() && bytes.front() != kFirstByte) {
    start_ += std::min(bytes.find(kFirstByte), bytes.size());
    return MakeError(ErrorKind::kInvalid, "stray bytes between frames");
  }
  if (bytes.size() < kHeaderBytes) return std::nullopt;
  const auto header = Decoder(bytes).Read<Header>();
  if (header.length > max_payload_) {
    start_ += 1;
    return MakeError(ErrorKind::kInvalid, "a frame of ", header.length, " bytes is over the limit");
  }
  if (bytes.size() < header.length + kFrameOverhead) return std::nullopt;
  start_ += header.length + kFrameOverhead;
  if (bytes[kHeaderBytes + header.length] != kLastByte) {
    return MakeError(ErrorKind::kInvalid, "a frame was cut short");
  }
  return Frame{header.type, header.call, std::string(bytes.substr(kHeaderBytes, header.length))};
}

Frame ErrorReply(const Error& error) {
  return Frame{.type = kReplyError, .payload = Encode(ErrorMessage{error.kind, error.message})};
}

Error ParseErrorReply(std::string_view payload) {
  constexpr size_t kLongestMessage = 1024;
  const Result<ErrorMessage> reply = Decode<ErrorMessage>(payload);
  if (!reply) return reply.error().As(ErrorKind::kInternal);
  return Error{reply->kind <= kLastErrorKind ? reply->kind : ErrorKind::kInternal,
               Printable(reply->message.substr(0, kLongestMessage))};
}

}  // namespace space::wire
