// Requests and replies on a SOCK_SEQPACKET socket that has one call open at a time. A packet is one
// byte, the request's kOp or the reply's type, and then the encoded message.
#pragma once

#include "wire/frame.h"

namespace space::wire {

template <typename Request>
std::string RequestPacket(const Request& request) {
  return StrCat(static_cast<char>(Request::kOp), Encode(request));
}

inline std::string ReplyPacket(const Frame& reply) {
  return StrCat(static_cast<char>(reply.type), reply.payload);
}

// The encoded reply, or the error that the peer answered with. `packet` must not be empty.
inline Result<std::string> ParseReplyPacket(std::string_view packet) {
  if (static_cast<uint8_t>(packet.front()) == kReplyOk) return std::string(packet.substr(1));
  return ParseErrorReply(packet.substr(1));
}

}  // namespace space::wire
