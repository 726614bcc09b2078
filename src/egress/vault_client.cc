#include "egress/vault_client.h"

#include <boost/url/parse.hpp>

#include "http/reader.h"
#include "policy/destination.h"
#include "tls/trust.h"

namespace space::egress {
namespace {

constexpr Duration kVaultPatience = 10s;

}  // namespace

Result<VaultAddress> VaultAddress::Parse(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  const bool tls = parsed && parsed->scheme_id() == boost::urls::scheme::https;
  if (!parsed || (!tls && parsed->scheme_id() != boost::urls::scheme::http) ||
      parsed->encoded_host().empty() || parsed->encoded_path().size() > 1 ||
      (parsed->has_port() && ParseInt<uint16_t>(parsed->port()).value_or(0) == 0)) {
    return MakeError(ErrorKind::kInvalid, Quote(url),
                     " is not an address such as https://vault.example.com:8200");
  }
  const uint16_t usual = tls ? 443 : 80;
  return VaultAddress{{policy::CanonicalHost(parsed->host_address()),
                       parsed->has_port() ? parsed->port_number() : usual},
                      tls};
}

Async<json::object> VaultClient::Call(VaultAddress vault, std::string token, std::string path,
                                      json::object body) {
  const Deadline deadline = After(kVaultPatience);
  CO_TRY_ASSIGN(Fd fd, co_await dialer_->Connect(vault.server.host, vault.server.port));
  SocketStream socket(co_await asio::this_coro::executor, std::move(fd));
  Input encrypted(&socket, 32 * kKiB);
  tls::TlsStream secured(&encrypted);
  Stream* stream = &socket;
  if (vault.tls) {
    CO_TRY_ASSIGN(const Fd* roots, co_await roots_->File());
    CO_TRY_ASSIGN(tls::Context context, tls::MakeClientContext(*roots));
    CO_TRY(co_await secured.Connect(std::move(context), vault.server.host, {}, deadline));
    stream = &secured;
  }
  const std::string sent = body.empty() ? "" : ToJson(std::move(body));
  CO_TRY_ASSIGN(const std::string request,
                http::FormatRequestHead(sent.empty() ? "GET" : "POST", "/v1/" + path,
                                        {{"Host", vault.server.ToString()},
                                         {"X-Vault-Token", token},
                                         {"Content-Length", StrCat(sent.size())}}));
  CO_TRY(co_await stream->Write(request + sent, kVaultPatience));
  http::ResponseReader reader(stream);
  CO_TRY_ASSIGN(const http::Head head, co_await reader.ReadHead(deadline));
  CO_TRY_ASSIGN(const std::string text, co_await reader.ReadWholeBody(kMiB, deadline));
  const json::object reply = ParseJsonObject(text).value_or(json::object());
  if (head.status == 200) co_return ObjectAt(reply, "data");
  const json::array& errors = ArrayAt(reply, "errors");
  const bool explained = !errors.empty() && errors[0].is_string();
  co_return MakeError(ErrorKind::kUnavailable, "Vault answered ", head.status,
                      explained ? ": " + Quote(Trim(errors[0].get_string())) : "");
}

}  // namespace space::egress
