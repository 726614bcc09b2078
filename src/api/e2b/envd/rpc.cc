#include "api/e2b/envd/rpc.h"

#include "api/errors/e2b.h"
#include "http/multipart.h"

namespace space::api::e2b::envd {
namespace {

constexpr std::string_view kUnaryType = "application/json";
constexpr std::string_view kStreamType = "application/connect+json";
// Clients that stream send a keepalive every 50 seconds.
constexpr Duration kLongestPause = 5min;
constexpr size_t kMaxListBytes = 32 * kMiB;

}  // namespace

Task<> Call::Run(Method method) {
  Result<> outcome = CheckHead(method);
  const bool streams = outcome && method.stream != nullptr;
  if (outcome) outcome = co_await (streams ? AnswerStream(method) : AnswerUnary(method));
  if (!outcome) {
    outcome = AboutUser(outcome.error());
    const bool gone = MeansSandboxGone(outcome.error());
    // A cut connection makes a client ask whether its sandbox still runs.
    if (exchange_->responded() &&
        (!streams || gone || outcome.error().kind == ErrorKind::kUnavailable)) {
      co_return;
    }
    if (gone) co_return co_await SendError(exchange_, 502, std::string(kSandboxNotFound));
  }
  if (streams) {
    std::ignore = co_await Write(EndFrame(outcome), true);
  } else if (!outcome) {
    const std::string body = ToJson(RpcErrorBody(outcome.error()));
    std::ignore = co_await exchange_->Respond(CodeOf(outcome.error()).status, kUnaryType, body);
  }
}

Result<> Call::CheckHead(const Method& method) {
  if (method.unary == nullptr && method.stream == nullptr) return Unsupported(Quote(method.name));
  if (exchange_->request().method != "POST") {
    exchange_->AddHeader("Allow", "POST");
    return MakeError(ErrorKind::kWrongMethod, method.name, " takes only POST");
  }
  const std::string_view type = method.unary != nullptr ? kUnaryType : kStreamType;
  if (http::MediaType(exchange_->Header("Content-Type").value_or("")) != type)
    return MakeError(ErrorKind::kWrongMediaType, method.name, " takes only ", type);
  if (exchange_->Header("Content-Encoding").value_or("identity") != "identity")
    return Unsupported("compressing a call");
  TRY_ASSIGN(options_, ReadCallOptions(exchange_->request().headers));
  if (options_.timeout > 0ms) deadline_ = After(options_.timeout);
  keepalive_at_ = After(options_.keepalive);
  return Ok();
}

Async<> Call::Hold(size_t more_bytes) {
  const uint64_t before = std::exchange(held_bytes_, held_bytes_ + more_bytes);
  if (BodyBudget::Covers(before, held_bytes_)) co_return Ok();
  CO_TRY_ASSIGN(memory_, co_await exchange_->UnlessCut(budget_->Admit(org_, held_bytes_)));
  co_return Ok();
}

void Call::DropMessage() {
  request_ = {};
  held_bytes_ = 0;
  memory_.reset();
}

Async<> Call::AnswerUnary(Method method) {
  std::string body;
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await exchange_->ReadBodyPiece());
    if (piece.empty()) break;
    body += piece;
    if (body.size() > kMaxMessageBytes)
      co_return MakeError(ErrorKind::kTooLarge, "a call is at most ", kMaxMessageBytes, " bytes");
    CO_TRY(co_await Hold(piece.size()));
  }
  if (!body.empty()) {
    CO_TRY_ASSIGN(request_, ParseJsonObject(body));
  }
  CO_TRY_ASSIGN(const std::string reply, co_await method.unary(this));
  co_return co_await exchange_->Respond(200, kUnaryType, reply);
}

Async<> Call::AnswerStream(Method method) {
  receives_stream_ = method.receives_stream;
  if (!receives_stream_) {
    CO_TRY_ASSIGN(std::optional<json::object> first, co_await Receive());
    CO_TRY_ASSIGN(const std::optional<json::object> second, co_await Receive());
    if (!first || second)
      co_return MakeError(ErrorKind::kInvalid, method.name, " takes exactly one message");
    request_ = std::move(*first);
    frames_ = {};
  }
  co_return co_await method.stream(this);
}

Async<std::optional<json::object>> Call::Receive() {
  if (receives_stream_) DropMessage();
  for (;;) {
    CO_TRY_ASSIGN(std::optional<json::object> message, frames_.Next());
    if (message) co_return message;
    const Duration wait = std::min(kLongestPause, ceil<Duration>(deadline_ - After(0ms)));
    const Result<std::string_view> piece = co_await exchange_->ReadBodyPiece(wait);
    if (!piece) co_return Passed(deadline_) ? TimedOut() : piece.error();
    if (piece->empty()) break;
    frames_.Feed(*piece);
    CO_TRY(co_await Hold(piece->size()));
  }
  if (frames_.in_a_frame())
    co_return MakeError(ErrorKind::kInvalid, "the request ends inside a frame");
  co_return std::nullopt;
}

Async<> Call::Send(std::string frames, std::string_view keepalive) {
  if (exchange_->responded() && exchange_->ClientHasClosed())
    co_return MakeError(ErrorKind::kUnavailable, "the client has gone");
  if (frames.empty()) {
    if (!Passed(keepalive_at_)) co_return Ok();
    frames = Frame(keepalive);
  }
  co_return co_await Write(std::move(frames));
}

Async<> Call::Write(std::string frames, bool last) {
  Result<> written = Ok();
  if (!exchange_->responded()) {
    DropMessage();
    exchange_->AddHeader("X-Accel-Buffering", "no");
    written = co_await exchange_->Begin(200, kStreamType, std::nullopt, frames);
    frames.clear();
  }
  if (written) written = co_await (last ? exchange_->End(frames) : exchange_->Write(frames));
  keepalive_at_ = After(options_.keepalive);
  // Nothing can follow half a frame.
  co_return written ? Ok() : written.error().As(ErrorKind::kUnavailable);
}

Duration Call::UntilKeepalive() const {
  return std::max(0ms, ceil<Duration>(keepalive_at_ - After(0ms)));
}

Error Call::TimedOut() const {
  return MakeError(ErrorKind::kTimeout, "the timeout of ", FormatDuration(options_.timeout),
                   " has passed");
}

Result<> ListReply::Add(json::object item) {
  if (!text_.ends_with('[')) text_ += ',';
  text_ += ToJson(std::move(item));
  if (text_.size() <= kMaxListBytes) return Ok();
  return MakeError(ErrorKind::kTooLarge, "the list is larger than ", kMaxListBytes,
                   " bytes; ask for less at a time");
}

Error AboutUser(Error error) {
  if (guest_io::MeansNoSuchUser(error)) error.kind = ErrorKind::kUnauthorized;
  return error;
}

}  // namespace space::api::e2b::envd
