// HashiCorp Vault's HTTP API, reached through the dialer.
#pragma once

#include "base/json.h"
#include "egress/dialer_keeper.h"
#include "egress/trust.h"
#include "io/socket.h"

namespace space::egress {

struct VaultAddress {
  HostPort server;
  bool tls = true;

  // "https://vault.example.com:8200".
  static Result<VaultAddress> Parse(std::string_view url);
};

class VaultClient {
 public:
  VaultClient(DialerKeeper* dialer, UpstreamRoots* roots) : dialer_(dialer), roots_(roots) {}

  // A GET of /v1/`path`, or with a body a POST. Returns the reply's "data".
  Async<json::object> Call(VaultAddress vault, std::string token, std::string path,
                           json::object body = {});

 private:
  DialerKeeper* dialer_;
  UpstreamRoots* roots_;
};

}  // namespace space::egress
