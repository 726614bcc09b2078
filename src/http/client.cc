#include "http/client.h"

#include <boost/url/parse.hpp>

namespace space::http {
namespace {

constexpr Duration kConnectTimeout = 10s;
constexpr Duration kWriteTimeout = 5min;
// A connection that was idle for longer is not reused, as its server may have restarted.
constexpr Duration kReuseWindow = 1s;

}  // namespace

Result<HostPort> Client::ParseOrigin(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http ||
      parsed->encoded_host().empty() || parsed->encoded_path().size() > 1 ||
      (parsed->has_port() && !ParseInt<uint16_t>(parsed->port()))) {
    return MakeError(ErrorKind::kInvalid, Quote(url),
                     " is not an address such as http://127.0.0.1:7878");
  }
  return HostPort{parsed->host_address(),
                  parsed->has_port() ? parsed->port_number() : uint16_t{80}};
}

Async<> Client::Start(std::string method, std::string target, Fields headers, std::string body) {
  if (Passed(std::exchange(reusable_until_, {})) || !reader_->body_done()) {
    CO_TRY_ASSIGN(server_, locate_());
    CO_TRY_ASSIGN(stream_, co_await ConnectTcp(server_, After(kConnectTimeout)));
    reader_ = std::make_unique<ResponseReader>(stream_.get());
  }
  headers.emplace_back("Host", server_.ToString());
  CO_TRY_ASSIGN(const std::string head, FormatRequestHead(method, target, headers));
  co_return co_await stream_->Write(head + body, kWriteTimeout);
}

Async<> Client::Send(std::string method, std::string target, Fields headers, std::string body) {
  if (method != "GET") headers.emplace_back("Content-Length", StrCat(body.size()));
  return Start(std::move(method), std::move(target), std::move(headers), std::move(body));
}

Async<> Client::Begin(std::string method, std::string target, Fields headers) {
  headers.emplace_back("Transfer-Encoding", "chunked");
  return Start(std::move(method), std::move(target), std::move(headers), "");
}

Async<> Client::WriteChunk(std::string_view data) {
  co_return co_await stream_->Write(FormatChunk(data), kWriteTimeout);
}

Async<Head> Client::ReadHead(Deadline deadline) {
  if (!reader_) co_return MakeError(ErrorKind::kUnavailable, "not connected");
  CO_TRY_ASSIGN(Head head, co_await reader_->ReadHead(deadline));
  if (head.keep_alive) reusable_until_ = After(kReuseWindow);
  co_return head;
}

Async<std::shared_ptr<WebSocket>> Client::OpenWebSocket(std::string target, Fields headers) {
  CO_TRY(FormatRequestHead("GET", target, headers));
  CO_TRY_ASSIGN(const HostPort server, locate_());
  CO_TRY_ASSIGN(std::unique_ptr<Stream> stream,
                co_await ConnectTcp(server, After(kConnectTimeout)));
  co_return co_await WebSocket::Connect(std::move(stream), server.ToString(), std::move(target),
                                        std::move(headers));
}

}  // namespace space::http
