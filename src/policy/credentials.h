// Where secrets may go, and how a sandbox uses them.
#pragma once

#include <string>
#include <vector>

#include "policy/destination.h"

namespace space::policy {

inline constexpr std::string_view kPlaceholderPrefix = "space_secret_";

// The hosts and headers that a secret may be sent to.
struct Scope {
  std::vector<Destination> hosts;
  std::vector<std::string> headers;

  bool HasHeader(std::string_view header) const;
  // Fails, naming the host or header, if `narrower` has one that this scope does not.
  Result<> CheckCovers(const Scope& narrower) const;
};

// A variable in the guest whose value stands for a secret.
struct Placeholder {
  std::string secret;
  std::string env;
  std::string text;
  Scope scope;  // The secret's own scope applies as well.
};

struct HeaderBinding {
  std::string header;
  std::string secret;
  std::string prefix;
};

// Sets headers on the requests that match.
struct HeaderRule {
  std::string id;
  Destination to;  // One name and one port.
  std::vector<HeaderBinding> bindings;
};

// Text, and then the value of a secret if one is named.
struct HeaderPiece {
  std::string text;
  std::string secret;
};
struct HeaderValue {
  std::string header;
  std::vector<HeaderPiece> pieces;
};
// Sets headers on every request to some hosts. Only the first entry that matches a host applies.
struct HostHeaders {
  Destination to;
  std::vector<HeaderValue> headers;

  bool Names(std::string_view secret) const;
};

Result<> CheckHeaderText(std::string_view text);
Result<> CheckSecretName(std::string_view name);
Result<> CheckSecretSize(std::string_view value);
// Checks the value's size, and that it can go into a header unescaped.
Result<> CheckSecretValue(std::string_view value);
// Refuses a header that frames or routes a request.
Result<> CheckSecretHeader(std::string_view name);

}  // namespace space::policy
