#include "egress/vault_client.h"

#include <boost/url/parse.hpp>

#include "base/log.h"
#include "policy/destination.h"

namespace space::egress {
namespace {

constexpr Duration kVaultTimeout = 10s;
constexpr int kMostRedirects = 2;
constexpr Duration kTokenCheckInterval = 2s;
constexpr Duration kLongestRenewalRetry = 1min;
// The monotonic clock stops while the host sleeps, and Vault's does not.
constexpr Duration kLongestRenewalPause = 1h;

// A standby server redirects to the same path on the active server.
Result<VaultAddress> ActiveServer(const VaultAddress& standby, std::string_view location) {
  const Result<VaultAddress> active =
      VaultAddress::Parse(location.substr(0, location.find("/v1/")));
  if (active && (active->tls || !standby.tls)) return active;
  return MakeError(ErrorKind::kUnavailable, "Vault redirects to ", Quote(location),
                   ", which is no address or would not be safe; check its api_addr");
}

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

Async<json::object> VaultClient::Call(VaultAccess vault, std::string path, json::object body) {
  std::optional<json::object> sent;
  if (!body.empty()) sent = std::move(body);
  CO_TRY_ASSIGN(const json::object reply,
                co_await Ask(std::move(vault), std::move(path), std::move(sent)));
  co_return ObjectAt(reply, "data");
}

Task<> VaultClient::KeepTokenAlive(VaultAccess vault, std::string owner) {
  std::string token;
  Duration retry = kTokenCheckInterval;
  for (Deadline due;; co_await Sleep(kTokenCheckInterval)) {
    // An unreadable token is not logged here, because each request that needs it reports that.
    const Result<std::string> read = co_await vault.read_token();
    if (!read || (std::exchange(token, *read) == *read && !Passed(due))) continue;
    const Result<Duration> left = co_await Renew(vault, owner);
    if (left) {
      due = *left == 0ms ? kNever : After(std::min(*left / 2, kLongestRenewalPause));
      retry = kTokenCheckInterval;
      continue;
    }
    if (retry == kTokenCheckInterval) LogIfFailed(left, "renewing the Vault token of ", owner);
    due = After(retry);
    retry = std::min(2 * retry, kLongestRenewalRetry);
  }
}

Async<Duration> VaultClient::Renew(VaultAccess vault, std::string owner) {
  CO_TRY_ASSIGN(const json::object token, co_await Call(vault, "auth/token/lookup-self"));
  std::chrono::seconds left(IntAt(token, "ttl"));
  if (left <= 0s) co_return Duration::zero();
  bool is_ending = !BoolAt(token, "renewable");
  if (!is_ending) {
    CO_TRY_ASSIGN(const json::object reply,
                  co_await Ask(vault, "auth/token/renew-self", json::object()));
    left = std::chrono::seconds(IntAt(ObjectAt(reply, "auth"), "lease_duration"));
    // Vault warns when it grants less than was due, because the token nears its greatest age.
    is_ending = !ArrayAt(reply, "warnings").empty();
  }
  if (is_ending) {
    LogWarning("the Vault token of ", owner, " ends in ", left.count(),
               "s and cannot be extended; put another in its token_file, best a periodic one");
  }
  co_return std::clamp<std::chrono::seconds>(left, 1s, 24h);
}

Async<json::object> VaultClient::Ask(VaultAccess vault, std::string path,
                                     std::optional<json::object> body) {
  const Result<std::string> token = co_await vault.read_token();
  if (!token) co_return token.error().In("token_file");
  const std::string sent = body ? ToJson(std::move(*body)) : "";
  const Deadline deadline = After(kVaultTimeout);
  for (int redirects = 0;; ++redirects) {
    http::Fields headers = {{"Host", vault.address.server.ToString()},
                            {"X-Vault-Token", *token},
                            {"Content-Length", StrCat(sent.size())}};
    if (!vault.name_space.empty()) headers.emplace_back("X-Vault-Namespace", vault.name_space);
    CO_TRY_ASSIGN(const std::string head,
                  http::FormatRequestHead(body ? "POST" : "GET", "/v1/" + path, headers));
    const HostPort& server = vault.address.server;
    CO_TRY_ASSIGN(
        const HttpReply reply,
        co_await http_.Send({server.host, server.port}, vault.address.tls, head + sent, deadline));
    json::object answer = ParseJsonObject(reply.body).value_or(json::object());
    if (reply.status == 200) co_return answer;
    if (reply.status == 307 && redirects < kMostRedirects) {
      CO_TRY_ASSIGN(
          vault.address,
          ActiveServer(vault.address, http::FindHeader(reply.headers, "Location").value_or("")));
      continue;
    }
    const json::array& errors = ArrayAt(answer, "errors");
    const bool explained = !errors.empty() && errors[0].is_string();
    co_return MakeError(ErrorKind::kUnavailable, "Vault answered ", reply.status,
                        explained ? ": " + Quote(Trim(errors[0].get_string())) : "");
  }
}

}  // namespace space::egress
