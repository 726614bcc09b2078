#include "http/exchange.h"

#include <netdb.h>
#include <poll.h>

#include <array>

namespace space::http {
namespace {

template <typename T>
Result<T> ExplainTimeout(Result<T> result, Duration timeout) {
  if (result || result.error().kind != ErrorKind::kTimeout) return result;
  return MakeError(ErrorKind::kTimeout, "the request's body did not arrive within ",
                   FormatDuration(timeout));
}

Task<> SendThenClose(std::shared_ptr<Stream> stream, std::string bytes) {
  if (!bytes.empty()) std::ignore = co_await stream->Write(bytes, 100ms);
  stream->Close();
}

}  // namespace

Exchange::Exchange(std::shared_ptr<Stream> stream, RequestReader* reader, Head request,
                   Duration timeout, Transport transport)
    : stream_(std::move(stream)),
      reader_(reader),
      request_(std::move(request)),
      timeout_(timeout),
      transport_(transport) {}

std::string Exchange::client_address() const {
  if (!client_address_.empty() || transport_.socket == nullptr) return client_address_;
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> host{};
  if (getpeername(transport_.socket->fd().get(), address, &size) == 0)
    getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

void Exchange::SpeakFor(std::string client_address, bool secure) {
  client_address_ = std::move(client_address);
  transport_.secure = secure;
}

void Exchange::NoteResponse(int status, bool open_ended) {
  if (!std::exchange(responded_, true) && trace_.on_response)
    trace_.on_response(status, open_ended);
}

const Fields& Exchange::FinalHeaders() {
  if (last_edit_) last_edit_(response_headers_);
  return response_headers_;
}

Task<> Exchange::Cut(int status, std::string_view json) {
  cut_ = true;
  client_address_ = client_address();
  if (responded_) {
    // A reset also drops what the kernel has not sent yet.
    const linger reset{.l_onoff = 1, .l_linger = 0};
    setsockopt(transport_.socket->fd().get(), SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    transport_.socket->Close();
    return SendThenClose(stream_, "");
  }
  Fields headers = {{"Content-Type", "application/json"},
                    {"Content-Length", StrCat(json.size())},
                    {"Connection", "close"}};
  if (last_edit_) last_edit_(headers);
  return SendThenClose(stream_, StrCat(FormatResponseHead(status, headers).value_or(""),
                                       request_.method == "HEAD" ? "" : json));
}

Result<> Exchange::CheckNotCut() const {
  return cut_ ? MakeError(ErrorKind::kUnavailable, "the connection was cut") : Ok();
}

Async<> Exchange::Send(std::string_view bytes, Duration timeout) {
  CO_TRY(CheckNotCut());
  co_return co_await stream_->Write(bytes, timeout);
}

Async<> Exchange::AskForBody() {
  CO_TRY(CheckNotCut());
  if (std::exchange(asked_for_body_, true) || responded_ ||
      ToLower(Header("Expect").value_or("")) != "100-continue") {
    co_return Ok();
  }
  co_return co_await Send("HTTP/1.1 100 Continue\r\n\r\n", timeout_);
}

Async<std::string> Exchange::ReadBody(size_t limit) {
  if (request_.content_length > limit) co_return BodyTooLarge(limit);
  CO_TRY(co_await AskForBody());
  co_return ExplainTimeout(co_await reader_->ReadWholeBody(limit, After(timeout_)), timeout_);
}

Async<std::string_view> Exchange::ReadBodyPiece(Duration timeout) {
  CO_TRY(co_await AskForBody());
  co_return ExplainTimeout(co_await reader_->ReadBody(After(timeout)), timeout);
}

void Exchange::AddHeader(std::string name, std::string value) {
  response_headers_.emplace_back(std::move(name), std::move(value));
}

void Exchange::SetContentType(std::string_view content_type) {
  AddHeader("Content-Type", std::string(content_type));
  AddHeader("X-Content-Type-Options", "nosniff");
}

Result<std::string> Exchange::StartResponse(int status, std::optional<uint64_t> length) {
  NoteResponse(status, !length);
  const bool bodiless = request_.method == "HEAD" || status == 204 || status == 304;
  chunked_ = !length && !bodiless && request_.http_1_1;
  // If part of the body is unread, we cannot tell where the next request starts.
  keep_alive_ = request_.keep_alive && request_.http_1_1 && reader_->body_done();
  if (length && status != 204) AddHeader("Content-Length", StrCat(*length));
  if (chunked_) AddHeader("Transfer-Encoding", "chunked");
  if (!keep_alive_) AddHeader("Connection", "close");
  return FormatResponseHead(status, FinalHeaders());
}

Async<> Exchange::Respond(int status, std::string_view content_type, std::string_view body) {
  SetContentType(content_type);
  CO_TRY_ASSIGN(std::string bytes, StartResponse(status, body.size()));
  if (request_.method != "HEAD" && status != 304) bytes += body;
  CO_TRY(co_await Send(bytes, timeout_));
  co_return co_await End();
}

Async<> Exchange::Begin(int status, std::string_view content_type, std::optional<uint64_t> length,
                        std::string_view first) {
  SetContentType(content_type);
  return Begin(status, length, first);
}

Async<> Exchange::Begin(int status, std::optional<uint64_t> length, std::string_view first) {
  CO_TRY_ASSIGN(std::string bytes, StartResponse(status, length));
  if (first.empty()) co_return co_await Send(bytes, timeout_);
  bytes += chunked_ ? FormatChunk(first) : std::string(first);
  co_return co_await Send(bytes, kStalledReaderTimeout);
}

Async<> Exchange::Write(std::string_view data) {
  if (data.empty()) co_return Ok();
  if (!chunked_) co_return co_await Send(data, kStalledReaderTimeout);
  co_return co_await Send(FormatChunk(data), kStalledReaderTimeout);
}

Async<> Exchange::End(std::string_view last) {
  std::string bytes = chunked_ ? FormatChunk(last) : std::string(last);
  if (chunked_ && !last.empty()) bytes += FormatChunk("");
  if (!bytes.empty()) CO_TRY(co_await Send(bytes, kStalledReaderTimeout));
  complete_ = true;
  co_return Ok();
}

bool Exchange::WantsWebSocket() const {
  return ToLower(Header("Upgrade").value_or("")) == "websocket";
}

Result<> Exchange::CheckNothingUnread() const {
  TRY(CheckNotCut());
  if (reader_->body_done() && reader_->unread().empty()) return Ok();
  return MakeError(ErrorKind::kInvalid, "data came before the WebSocket handshake's reply");
}

Async<std::shared_ptr<WebSocket>> Exchange::AcceptWebSocket(std::string protocol) {
  CO_TRY(CheckNothingUnread());
  NoteResponse(101, true);
  if (!protocol.empty()) AddHeader("Sec-WebSocket-Protocol", std::move(protocol));
  co_return co_await WebSocket::Accept(stream_, request_, FinalHeaders());
}

Async<std::shared_ptr<Stream>> Exchange::SwitchProtocols() {
  NoteResponse(101, true);
  CO_TRY(CheckNothingUnread());
  CO_TRY_ASSIGN(const std::string head, FormatResponseHead(101, FinalHeaders()));
  CO_TRY(co_await Send(head, timeout_));
  co_return stream_;
}

bool Exchange::ClientHasClosed() const {
  pollfd socket{.fd = transport_.socket->fd().get(), .events = POLLRDHUP};
  return cut_ || socket.fd < 0 || poll(&socket, 1, 0) > 0;
}

}  // namespace space::http
