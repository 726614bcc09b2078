#include "wire/frame.h"

#include <algorithm>

#include "wire/socket_frame.h"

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

struct ErrorMessage {
  ErrorKind kind = ErrorKind::kInternal;
  std::string message;
};

}  // namespace

std::string EncodeFrame(const Frame& frame) {
  std::string bytes;
  bytes.reserve(frame.payload.size() + kFrameOverhead);
  bytes.append(kHeaderBytes, '\0').append(frame.payload);
  return CloseFrame(frame.type, frame.call, std::move(bytes));
}

std::string CloseFrame(uint8_t type, uint32_t call, std::string bytes) {
  const auto length = static_cast<uint32_t>(bytes.size() - kHeaderBytes);
  Encode(Header{.type = type, .call = call, .length = length}).copy(bytes.data(), kHeaderBytes);
  bytes += kLastByte;
  return bytes;
}

std::string_view SocketFrame::Close(uint32_t call) {
  const size_t size = kBefore + count_ + kAfter;
  const auto length = static_cast<uint32_t>(size - kFrameOverhead);
  std::string before = Encode(Header{.type = kReplyOk, .call = call, .length = length});
  Encoder(&before).Put(static_cast<uint32_t>(count_));
  before.copy(bytes_.data(), kBefore);
  bytes_[size - 2] = static_cast<char>(count_ == 0);
  bytes_[size - 1] = kLastByte;
  return {bytes_.data(), size};
}

std::string ResyncPadding() { return std::string(kMaxRequestBytes + kFrameOverhead, '\0'); }

void FrameDecoder::Feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(start_, 0));
  buffer_ += bytes;
}

Result<std::optional<FrameView>> FrameDecoder::NextView() {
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
  return FrameView{header.type, header.call, bytes.substr(kHeaderBytes, header.length)};
}

Result<std::optional<Frame>> FrameDecoder::Next() {
  TRY_ASSIGN(const std::optional<FrameView> view, NextView());
  if (!view) return std::nullopt;
  return Frame{view->type, view->call, std::string(view->payload)};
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
