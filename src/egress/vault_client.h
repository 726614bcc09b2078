// HashiCorp Vault's HTTP API, reached through the dialer.
#pragma once

#include "base/json.h"
#include "egress/http_client.h"
#include "io/socket.h"

namespace space::egress {

struct VaultAddress {
  HostPort server;
  bool tls = true;

  // "https://vault.example.com:8200".
  static Result<VaultAddress> Parse(std::string_view url);
};

using ReadText = std::function<Async<std::string>()>;

struct VaultAccess {
  VaultAddress address;
  std::string name_space;  // Empty for the root one.
  ReadText read_token;     // For each request, so that the token can be replaced at any time.
};

class VaultClient {
 public:
  VaultClient(DialerKeeper* dialer, UpstreamRoots* roots) : http_(dialer, roots) {}

  // A GET of /v1/`path`, or with a body a POST. Returns the reply's "data". It follows a standby's
  // redirect, but never from TLS to plain HTTP.
  Async<json::object> Call(VaultAccess vault, std::string path, json::object body = {});

  // Renews the token at half of its life, also while nothing uses it. It never returns. `owner`
  // names the config's table in the log.
  Task<> KeepTokenAlive(VaultAccess vault, std::string owner);

 private:
  // Returns the token's remaining lifetime, or zero if it never expires.
  Async<Duration> Renew(VaultAccess vault, std::string owner);
  // Returns the whole reply.
  Async<json::object> Ask(VaultAccess vault, std::string path, std::optional<json::object> body);

  HttpClient http_;
};

}  // namespace space::egress
