// The host names of previews: <port>-<sandbox's uuid>.<domain>. Each is a web origin of its own.
#pragma once

#include <optional>
#include <string>

#include "base/id.h"
#include "base/result.h"

namespace space::api::preview {

// In lower case, and without a final dot.
Result<std::string> ParseDomain(std::string_view text);

// The port and the id in a Host header of the form <port>-<id>.<domain>, which E2B's have too.
std::optional<std::pair<uint16_t, std::string>> SplitHost(std::string_view host,
                                                          std::string_view domain);

struct Address {
  SandboxId sandbox;
  uint16_t port = 0;  // 0 if the name's digits are no port. It is still not the API's name.
};

class Hosts {
 public:
  Hosts(std::string domain, uint16_t api_port, bool https = false)
      : domain_(std::move(domain)), api_port_(api_port), https_(https) {}

  // It ends with a slash.
  std::string Url(const Address& address) const;
  // Nothing if this Host header is not a preview's. Its own port plays no part.
  std::optional<Address> Match(std::string_view host) const;

 private:
  std::string domain_;
  uint16_t api_port_;
  bool https_;
};

}  // namespace space::api::preview
