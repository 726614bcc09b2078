#include "http/relay.h"

#include <algorithm>
#include <array>
#include <set>

#include "io/relay_buffer.h"

namespace space::http {
namespace {

// How often to check that the client is still there, so that an upstream can stop its work soon.
constexpr Duration kClientCheck = 250ms;
constexpr Duration kLongestSilence = 1h;
// How long the upstream may stall in reading the request, or in a head that it has begun to send.
constexpr Duration kUpstreamTimeout = 5min;
constexpr int kMaxInterimResponses = 8;

Task<> CopyThenClose(Stream* from, Stream* to) {
  for (RelayBuffer buffer;;) {
    const std::string_view piece = (co_await buffer.ReadFrom(from)).value_or("");
    if (piece.empty() || !co_await to->Write(piece, kStalledReaderTimeout)) break;
  }
  from->Close();
  to->Close();
}

}  // namespace

void EraseHopByHop(Fields& headers) {
  static constexpr std::array<std::string_view, 10> kAlways = {
      "connection",          "content-length",   "keep-alive", "proxy-authenticate",
      "proxy-authorization", "proxy-connection", "te",         "trailer",
      "transfer-encoding",   "upgrade"};
  std::set<std::string> named;
  for (const auto& [name, value] : headers) {
    if (!EqualsIgnoringCase(name, "connection")) continue;
    for (const std::string_view each : Split(value, ',')) named.insert(ToLower(Trim(each)));
  }
  std::erase_if(headers, [&](const auto& field) {
    const std::string name = ToLower(field.first);
    return std::ranges::binary_search(kAlways, std::string_view(name)) || named.contains(name);
  });
}

Relay::Relay(const Executor& executor, Exchange* exchange, Stream* upstream, ResponseReader* reader,
             Options options)
    : exchange_(exchange),
      upstream_(upstream),
      reader_(reader),
      options_(std::move(options)),
      upload_(executor),
      watch_(executor) {}

Async<Head> Relay::Ask(Head request) {
  Fields& headers = request.headers;
  chunked_ = FindHeader(headers, "Transfer-Encoding").has_value();
  const bool has_body = chunked_ || request.content_length > 0;
  websocket_ = exchange_->WantsWebSocket() && !has_body;
  if (options_.body && has_body) {
    chunked_ = false;
    request.content_length = options_.body->size();
  }
  body_due_ = has_body && !options_.body;

  EraseHopByHop(headers);
  EraseHeader(headers, "Expect");  // The exchange answers it.
  headers.insert(headers.end(), options_.own_headers.begin(), options_.own_headers.end());
  if (chunked_) headers.emplace_back("Transfer-Encoding", "chunked");
  if (request.content_length)
    headers.emplace_back("Content-Length", StrCat(*request.content_length));
  if (body_due_ && options_.own_server) headers.emplace_back("Expect", "100-continue");
  if (websocket_) headers.emplace_back("Upgrade", "websocket");
  if (websocket_ || !options_.own_server)
    headers.emplace_back("Connection", websocket_ ? "Upgrade" : "close");
  CO_TRY_ASSIGN(std::string bytes, FormatRequestHead(request.method, request.target, headers));
  bytes += options_.body.value_or("");
  watch_.Spawn(Watch());
  CO_TRY(co_await upstream_->Write(bytes, kUpstreamTimeout));

  if (!options_.own_server) StartUpload();
  CO_TRY_ASSIGN(Head response, co_await ReadFinalHead());
  keep_alive_ = options_.own_server && response.keep_alive && !websocket_;
  EraseHopByHop(response.headers);
  co_return response;
}

void Relay::StartUpload() {
  if (body_due_ && !std::exchange(took_body_, true)) upload_.Spawn(Upload());
}

Async<std::string_view> Relay::NextPiece() {
  if (!options_.own_server) co_return co_await exchange_->ReadBodyPiece();
  for (;;) {
    Result<std::string_view> piece = co_await exchange_->ReadBodyPiece(1s);
    if (piece || piece.error().kind != ErrorKind::kTimeout || finished_) co_return piece;
  }
}

// An upstream that stops reading is not a failure: its response says why.
Task<> Relay::Upload() {
  while (body_due_) {
    const Result<std::string_view> piece = co_await NextPiece();
    if (!piece) {
      client_failure_ = piece.error();
      co_return Cut();
    }
    const std::string bytes = chunked_ ? FormatChunk(*piece) : std::string(*piece);
    if (!co_await upstream_->Write(bytes, kUpstreamTimeout)) co_return;
    body_due_ = !piece->empty();
  }
}

// Checks for a closed client only between uploads: an upload finds the close after the last data.
Task<> Relay::Watch() {
  while (!finished_) {
    if (co_await finishing_.Wait(After(kClientCheck)) || finished_) continue;
    if ((upload_.size() == 0 && exchange_->ClientHasClosed()) || (options_.lost && options_.lost()))
      co_return Cut();
  }
}

Async<Head> Relay::ReadFinalHead() {
  for (int interim = 0; interim <= kMaxInterimResponses; ++interim) {
    CO_TRY_ASSIGN(const bool answered, co_await reader_->WaitForMessage(After(kLongestSilence)));
    if (!answered) co_return MakeError(ErrorKind::kUnavailable, "it closed the connection");
    CO_TRY_ASSIGN(Head head, co_await reader_->ReadHead(After(kUpstreamTimeout),
                                                        exchange_->request().method == "HEAD"));
    if (head.status >= 200 || (head.status == 101 && websocket_)) co_return head;
    if (head.status <= 99 || head.status == 101) {
      co_return MakeError(ErrorKind::kInvalid, "status ", head.status);
    }
    if (head.status == 100) StartUpload();
  }
  co_return MakeError(ErrorKind::kInvalid, "too many interim responses");
}

Async<> Relay::Pass(Head response, std::optional<std::string_view> body) {
  for (auto& [name, value] : response.headers)
    exchange_->AddHeader(std::move(name), std::move(value));
  if (response.status == 101) co_return co_await PassWebSocket();
  // Keep uploading, because an upstream may begin its response before it reads the body.
  if (response.status < 400 && !reader_->body_done()) StartUpload();

  // Send the body bytes that arrived with the head in the same write as the head.
  if (!body && response.content_length && !reader_->body_done() && !reader_->unread().empty()) {
    CO_TRY_ASSIGN(body, co_await reader_->ReadBody(After(kLongestSilence)));
  }
  CO_TRY(co_await exchange_->Begin(response.status, response.content_length, body.value_or("")));
  while (!reader_->body_done()) {
    // No deadline for our own server, which ends a stream itself, however long it is quiet.
    const Deadline deadline = options_.own_server ? kNever : After(kLongestSilence);
    CO_TRY_ASSIGN(const std::string_view piece, co_await reader_->ReadBody(deadline));
    CO_TRY(co_await exchange_->Write(piece));
  }
  co_return co_await exchange_->End();
}

Async<> Relay::PassWebSocket() {
  exchange_->AddHeader("Upgrade", "websocket");
  exchange_->AddHeader("Connection", "Upgrade");
  CO_TRY_ASSIGN(const std::shared_ptr<Stream> client, co_await exchange_->SwitchProtocols());
  CO_TRY(co_await client->Write(reader_->unread(), kStalledReaderTimeout));
  upload_.Spawn(CopyThenClose(client.get(), upstream_));
  co_await CopyThenClose(upstream_, client.get());
  co_return Ok();
}

void Relay::Cut() {
  cut_ = true;
  upstream_->Close();
}

Task<bool> Relay::Finish() {
  finished_ = true;
  finishing_.NotifyAll();
  if (!keep_alive_ || body_due_ || !reader_->body_done() || !reader_->unread().empty()) Cut();
  co_await upload_.Join();
  co_await watch_.Join();
  co_return !cut_;
}

}  // namespace space::http
