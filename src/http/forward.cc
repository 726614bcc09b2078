#include "http/forward.h"

#include <set>

namespace space::http {
namespace {

// An upstream may stop its work when the client goes, so it should soon hear of that.
constexpr Duration kClientCheck = 250ms;
constexpr Duration kLongestSilence = 1h;
// For the upstream to take some of the request, or to finish a head that it has begun.
constexpr Duration kUpstreamPatience = 5min;
constexpr int kMaxInterimResponses = 8;

Error BadUpstream(std::string_view what) {
  return MakeError(ErrorKind::kGuest, "the port gave no usable HTTP response: ", what);
}

Task<> CopyThenClose(Stream* from, Stream* to) {
  std::string buffer(64 * kKiB, '\0');
  while (const size_t count = (co_await from->ReadSome(buffer, kNever)).value_or(0)) {
    if (!co_await to->Write({buffer.data(), count}, kStalledReaderPatience)) break;
  }
  from->Close();
  to->Close();
}

class Relay {
 public:
  Relay(const Executor& executor, Exchange* exchange, Stream* upstream)
      : exchange_(exchange),
        upstream_(upstream),
        reader_(upstream),
        upload_(executor),
        watch_(executor) {}

  Async<> Run(Head request, HeaderFilter filter) {
    const bool chunked = FindHeader(request.headers, "Transfer-Encoding").has_value();
    const bool has_body = chunked || request.content_length > 0;
    websocket_ = exchange_->WantsWebSocket() && !has_body;
    EraseHopByHop(request.headers);
    EraseHeader(request.headers, "Expect");  // The exchange answers it.
    Fields& headers = request.headers;
    if (chunked) headers.emplace_back("Transfer-Encoding", "chunked");
    if (request.content_length)
      headers.emplace_back("Content-Length", StrCat(*request.content_length));
    if (websocket_) headers.emplace_back("Upgrade", "websocket");
    headers.emplace_back("Connection", websocket_ ? "Upgrade" : "close");
    CO_TRY_ASSIGN(const std::string head,
                  FormatRequestHead(request.method, request.target, headers));
    if (auto sent = co_await upstream_->Write(head, kUpstreamPatience); !sent) {
      co_return BadUpstream(sent.error().message);
    }

    if (has_body) upload_.Spawn(Upload(chunked));
    watch_.Spawn(WatchClient());
    const Result<> outcome = co_await Respond(filter);
    finished_ = true;
    finishing_.NotifyAll();
    upstream_->Close();
    co_await upload_.Join();
    co_await watch_.Join();
    co_return client_failure_ ? *client_failure_ : outcome;
  }

 private:
  // An upstream that stops reading is not a failure: its response says why.
  Task<> Upload(bool chunked) {
    for (;;) {
      const Result<std::string_view> piece = co_await exchange_->ReadBodyPiece();
      if (!piece) {
        client_failure_ = piece.error();
        co_return upstream_->Close();
      }
      const std::string bytes = chunked ? FormatChunk(*piece) : std::string(*piece);
      if (!co_await upstream_->Write(bytes, kUpstreamPatience) || piece->empty()) co_return;
    }
  }

  // While the client is being read, that finds its end, and only after all that it sent.
  Task<> WatchClient() {
    while (!finished_) {
      if (co_await finishing_.Wait(After(kClientCheck))) continue;
      if (upload_.size() == 0 && exchange_->ClientHasClosed()) co_return upstream_->Close();
    }
  }

  Async<Head> ReadFinalHead() {
    for (int interim = 0; interim <= kMaxInterimResponses; ++interim) {
      CO_TRY_ASSIGN(const bool answered, co_await reader_.WaitForMessage(After(kLongestSilence)));
      if (!answered) co_return MakeError(ErrorKind::kUnavailable, "it closed the connection");
      CO_TRY_ASSIGN(Head head, co_await reader_.ReadHead(After(kUpstreamPatience),
                                                         exchange_->request().method == "HEAD"));
      if (head.status >= 200 || (head.status == 101 && websocket_)) co_return head;
      if (head.status <= 99 || head.status == 101) {
        co_return MakeError(ErrorKind::kInvalid, "status ", head.status);
      }
    }
    co_return MakeError(ErrorKind::kInvalid, "too many interim responses");
  }

  Async<> Respond(HeaderFilter filter) {
    Result<Head> head = co_await ReadFinalHead();
    if (!head) co_return BadUpstream(head.error().message);
    EraseHopByHop(head->headers);
    filter(head->headers);
    for (auto& [name, value] : head->headers)
      exchange_->AddHeader(std::move(name), std::move(value));
    if (head->status == 101) co_return co_await PassWebSocket();

    CO_TRY(co_await exchange_->Begin(head->status, head->content_length));
    while (!reader_.body_done()) {
      CO_TRY_ASSIGN(const std::string_view piece,
                    co_await reader_.ReadBody(After(kLongestSilence)));
      CO_TRY(co_await exchange_->Write(piece));
    }
    co_return co_await exchange_->End();
  }

  Async<> PassWebSocket() {
    exchange_->AddHeader("Upgrade", "websocket");
    exchange_->AddHeader("Connection", "Upgrade");
    CO_TRY_ASSIGN(const std::shared_ptr<Stream> client, co_await exchange_->SwitchProtocols());
    CO_TRY(co_await client->Write(reader_.unread(), kStalledReaderPatience));
    upload_.Spawn(CopyThenClose(client.get(), upstream_));
    co_await CopyThenClose(upstream_, client.get());
    co_return Ok();
  }

  Exchange* exchange_;
  Stream* upstream_;
  ResponseReader reader_;
  bool websocket_ = false;
  std::optional<Error> client_failure_;
  bool finished_ = false;
  Condition finishing_;
  TaskGroup upload_;
  TaskGroup watch_;
};

}  // namespace

void EraseHopByHop(Fields& headers) {
  std::set<std::string> names = {
      "connection",          "content-length",   "keep-alive", "proxy-authenticate",
      "proxy-authorization", "proxy-connection", "te",         "trailer",
      "transfer-encoding",   "upgrade"};
  for (const auto& [name, value] : headers) {
    if (ToLower(name) != "connection") continue;
    for (const std::string_view named : Split(value, ',')) names.insert(ToLower(Trim(named)));
  }
  std::erase_if(headers, [&](const auto& field) { return names.contains(ToLower(field.first)); });
}

Async<> Forward(Exchange* exchange, Head request, std::shared_ptr<Stream> upstream,
                HeaderFilter filter) {
  Relay relay(co_await asio::this_coro::executor, exchange, upstream.get());
  const Result<> outcome = co_await relay.Run(std::move(request), filter);
  upstream->Close();
  co_return outcome;
}

}  // namespace space::http
