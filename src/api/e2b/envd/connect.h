// The Connect RPC protocol, with the JSON codec and no compression, which is all that E2B's clients
// use. A unary call is a plain POST. A stream is a series of frames:
//
//   flags: u8 | length: u32, big-endian | JSON
#pragma once

#include <optional>

#include "base/object_reader.h"
#include "base/units.h"
#include "http/message.h"

namespace space::api::e2b::envd {

inline constexpr size_t kMaxMessageBytes = 16 * kMiB;

std::string Frame(std::string_view message);
// The last frame of every stream.
std::string EndFrame(const Result<>& outcome);

class FrameDecoder {
 public:
  void Feed(std::string_view bytes);
  // The next whole message, if there is one.
  Result<std::optional<json::object>> Next();
  bool in_a_frame() const { return start_ < buffer_.size(); }

 private:
  std::string buffer_;
  size_t start_ = 0;
};

struct ErrorCode {
  std::string_view name;
  int status = 0;  // In a unary call.
};
ErrorCode CodeOf(const Error& error);
json::object RpcErrorBody(const Error& error);
// No ErrorKind tells this from other conflicts, and clients act on it.
Error AlreadyExists(std::string_view message);

struct CallOptions {
  std::string user;        // Empty for the default.
  Duration timeout = 0ms;  // Zero for none.
  Duration keepalive = 90s;
};
Result<CallOptions> ReadCallOptions(const http::Fields& headers);

// Like Finish, but as in every protobuf reader, a field that is not known is no problem.
Result<> FinishMessage(ObjectReader& fields);

}  // namespace space::api::e2b::envd
