#include "api/e2b/envd/connect.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "base/crypto.h"

namespace space::api::e2b::envd {
namespace {

constexpr size_t kPrefixBytes = 5;
constexpr char kEndOfStream = 2;
constexpr ErrorCode kAlreadyExists = {"already_exists", 409};

std::string FrameWith(char flags, std::string_view message) {
  std::string frame(kPrefixBytes, flags);
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&frame[1]), message.size());
  frame += message;
  return frame;
}

// The password is not used.
Result<std::string> ReadUser(std::string_view authorization) {
  constexpr std::string_view kScheme = "Basic ";
  if (!EqualsIgnoringCase(authorization.substr(0, kScheme.size()), kScheme)) return "";
  const std::optional<std::string> pair = FromBase64(Trim(authorization.substr(kScheme.size())));
  if (!pair) return MakeError(ErrorKind::kUnauthorized, "Authorization: is not valid base64");
  return pair->substr(0, pair->find(':'));
}

Result<int64_t> ReadCount(const http::Fields& headers, std::string_view name, int64_t absent) {
  constexpr int64_t kMost = 9'999'999'999;
  const std::optional<std::string_view> text = http::FindHeader(headers, name);
  if (!text) return absent;
  const int64_t count = ParseInt<int64_t>(*text).value_or(-1);
  if (count >= 0 && count <= kMost) return count;
  return MakeError(ErrorKind::kInvalid, name, ": must be a whole number from 0 to ", kMost);
}

}  // namespace

std::string Frame(std::string_view message) { return FrameWith(0, message); }

std::string EndFrame(const Result<>& outcome) {
  json::object end;
  if (!outcome) end["error"] = RpcErrorBody(outcome.error());
  return FrameWith(kEndOfStream, ToJson(std::move(end)));
}

void FrameDecoder::Feed(std::string_view bytes) {
  if (start_ > 0)
    buffer_ = buffer_.substr(std::exchange(start_, 0));  // Frees a large frame's memory.
  buffer_ += bytes;
}

Result<std::optional<json::object>> FrameDecoder::Next() {
  const std::string_view input = std::string_view(buffer_).substr(start_);
  if (input.size() < kPrefixBytes) return std::nullopt;
  if (input.front() != 0)
    return MakeError(ErrorKind::kInvalid, "a request's frames take no flags, and no compression");
  const size_t length =
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&input[1]));
  if (length > kMaxMessageBytes)
    return MakeError(ErrorKind::kTooLarge, "a message is larger than ", kMaxMessageBytes, " bytes");
  if (input.size() < kPrefixBytes + length) return std::nullopt;
  start_ += kPrefixBytes + length;
  TRY_ASSIGN(json::object message, ParseJsonObject(input.substr(kPrefixBytes, length)));
  return std::optional(std::move(message));
}

ErrorCode CodeOf(const Error& error) {
  if (std::ranges::count(error.details, kAlreadyExists.name, &ErrorDetail::value) > 0)
    return kAlreadyExists;
  switch (error.kind) {
    case ErrorKind::kInvalid:
    case ErrorKind::kSchema:
    case ErrorKind::kTooLarge: return {"invalid_argument", 400};
    case ErrorKind::kUnauthorized: return {"unauthenticated", 401};
    case ErrorKind::kForbidden: return {"permission_denied", 403};
    case ErrorKind::kNotFound: return {"not_found", 404};
    case ErrorKind::kConflict:
    case ErrorKind::kKeyReused: return {"failed_precondition", 400};
    case ErrorKind::kOutOfRange: return {"out_of_range", 400};
    case ErrorKind::kWrongMethod: return {"unimplemented", 405};
    case ErrorKind::kWrongMediaType: return {"unimplemented", 415};
    case ErrorKind::kUnsupported: return {"unimplemented", 501};
    case ErrorKind::kNoSpace:
    case ErrorKind::kExhausted:
    case ErrorKind::kCapacity: return {"resource_exhausted", 429};
    case ErrorKind::kTimeout: return {"deadline_exceeded", 504};
    case ErrorKind::kUnavailable: return {"unavailable", 503};
    case ErrorKind::kGuest:
    case ErrorKind::kInternal: break;
  }
  return {"internal", 500};
}

json::object RpcErrorBody(const Error& error) {
  return {{"code", CodeOf(error).name}, {"message", error.message}};
}

Error AlreadyExists(std::string_view message) {
  return MakeError(ErrorKind::kConflict, message).With("reason", std::string(kAlreadyExists.name));
}

Result<CallOptions> ReadCallOptions(const http::Fields& headers) {
  CallOptions options;
  TRY_ASSIGN(options.user, ReadUser(http::FindHeader(headers, "Authorization").value_or("")));
  TRY_ASSIGN(const int64_t millis, ReadCount(headers, "Connect-Timeout-Ms", 0));
  options.timeout = Duration(millis);
  TRY_ASSIGN(const int64_t seconds, ReadCount(headers, "Keepalive-Ping-Interval", 0));
  if (seconds > 0) options.keepalive = std::min<Duration>(std::chrono::seconds(seconds), 24h);
  return options;
}

Result<> FinishMessage(ObjectReader& fields) {
  // Only the first problem is kept, and it comes before any unknown field. So if this one comes
  // back, there was no other.
  fields.Reject("", "", ErrorKind::kInternal);
  const Result<> finished = fields.Finish();
  return finished.error().kind == ErrorKind::kInternal ? Ok() : finished;
}

}  // namespace space::api::e2b::envd
