#include "egress/http_client.h"

#include "http/reader.h"
#include "io/socket.h"
#include "tls/trust.h"

namespace space::egress {

Async<HttpReply> HttpClient::Send(dialer::DialForServer to, bool tls, std::string request,
                                  Deadline deadline) {
  CO_TRY_ASSIGN(Fd fd, co_await dialer_->Connect(to));
  SocketStream socket(co_await asio::this_coro::executor, std::move(fd));
  Input encrypted(&socket, 32 * kKiB);
  tls::TlsStream secured(&encrypted);
  Stream* stream = &socket;
  if (tls) {
    CO_TRY_ASSIGN(const Fd* roots, co_await roots_->File());
    CO_TRY_ASSIGN(tls::Context context, tls::MakeClientContext(*roots));
    CO_TRY(co_await secured.Connect(std::move(context), to.host, {}, deadline));
    stream = &secured;
  }
  if (Passed(deadline)) co_return MakeError(ErrorKind::kTimeout, "connecting took too long");
  CO_TRY(co_await stream->Write(request, 10s));
  http::ResponseReader reader(stream);
  CO_TRY_ASSIGN(http::Head head, co_await reader.ReadHead(deadline));
  CO_TRY_ASSIGN(std::string body, co_await reader.ReadWholeBody(kMiB, deadline));
  co_return HttpReply{head.status, std::move(head.headers), std::move(body)};
}

Async<HttpReply> HttpClient::Post(policy::ServiceUrl url, http::Fields headers, std::string body,
                                  Deadline deadline) {
  for (const auto& [name, usual] : http::Fields{{"Host", url.authority()},
                                                {"Content-Length", StrCat(body.size())},
                                                {"Accept", "application/json"},
                                                {"User-Agent", "space"}}) {
    if (!http::FindHeader(headers, name)) headers.emplace_back(name, usual);
  }
  CO_TRY_ASSIGN(const std::string head, http::FormatRequestHead("POST", url.target, headers));
  co_return co_await Send({url.host, url.port, /*for_user=*/true}, true, head + body, deadline);
}

}  // namespace space::egress
