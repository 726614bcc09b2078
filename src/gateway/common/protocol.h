// What the server can ask of a gateway, over io/link.h. A gateway starts with a policy that allows
// nothing, and outlives the server: the next one connects to the same socket.
#pragma once

#include "base/units.h"
#include "dialer/protocol.h"
#include "policy/credentials.h"
#include "policy/log_entry.h"
#include "policy/policy.h"

namespace space::gateway {

// A server replaces a gateway of another version.
using dialer::kProtocolVersion;

struct Done {};

using dialer::Lease;

struct Counters {
  uint64_t tcp_active = 0;
  uint64_t tcp_total = 0;
  uint64_t tcp_denied = 0;
  uint64_t udp_active = 0;
  uint64_t bytes_forwarded = 0;
};
struct Status {
  uint32_t version = 0;
  bool has_datagrams = false;
  bool has_listener = false;
  Counters counters;
};
struct GetStatus {
  static constexpr uint8_t kOp = 1;
  using Reply = Status;
};

// Hands over descriptors.
struct Attach {
  static constexpr uint8_t kOp = 2;
  using Reply = Done;
  enum class What : uint8_t {
    kDatagrams,  // The two of launcher::OpenDatagramSockets.
    kListener,
    kDialer,
    kTrust,  // The roots for upstreams, as tls/trust.h indexes them.
  };
  What what = What::kDatagrams;
  std::string authority_pem;  // With kTrust: this sandbox's own.
};

struct Secret {
  std::string name;
  int64_t version = 0;
  policy::Scope scope;
  std::string value;     // Empty if it must be asked for.
  bool unbound = false;  // It has no hosts: only host_headers can send it anywhere.
  policy::SecretKind kind = policy::SecretKind::kValue;
  std::vector<std::string> services;  // Of an AWS key. See policy::CheckAwsService.
  policy::ServiceUrl token_url;       // Its host is empty if the secret has no token endpoint.
  // Set if the secret takes a login. Tools save it in files, so it is the same in every sandbox.
  std::string login_placeholder;
};
struct Settings {
  policy::Policy policy;
  std::vector<policy::Placeholder> placeholders;
  std::vector<policy::HeaderRule> header_rules;
  std::vector<Secret> secrets;
  std::vector<policy::HostHeaders> host_headers;
};
// The attached file holds Settings. The reply comes once all that they forbid has been closed.
struct Configure {
  static constexpr uint8_t kOp = 3;
  using Reply = Done;
  uint32_t version = kProtocolVersion;
};

// How long a request waits for the server to supply a secret, or to answer for a token endpoint.
inline constexpr Duration kServerTimeout = 20s;
inline constexpr size_t kMaxTokenRequestBytes = 32 * kKiB;

struct Want {
  std::string secret;
  std::string signing_scope;  // For an AWS key.
  std::string rejected;       // The SHA-256 of a token that a host has refused, if any.

  auto operator<=>(const Want&) const = default;
};
// A guest's POST to a secret's token endpoint.
struct TokenRequest {
  uint64_t id = 0;
  std::string secret;
  std::string placeholder;  // The one of the secret's that it holds, if any.
  std::string content_type;
  std::string accept;
  std::string user_agent;
  std::string authorization;
  std::string body;
};
struct News {
  bool log = false;
  std::vector<Want> wanted_secrets;
  std::optional<TokenRequest> token_request;
};
// A long poll: the gateway answers once it has something for the server.
struct AwaitNews {
  static constexpr uint8_t kOp = 4;
  using Reply = News;
  bool log = false;  // Wait for log entries. If false, wait for secrets that need fetching.
};

struct LogBatch {
  std::vector<policy::LogEntry> entries;
  bool more = false;
};
// Entries are sent again until `after` says that they are stored.
struct TakeLog {
  static constexpr uint8_t kOp = 5;
  using Reply = LogBatch;
  int64_t after = 0;
  bool up_to_now = false;  // Include the flows that have only just begun.
};

struct SupplySecret {
  static constexpr uint8_t kOp = 6;
  using Reply = Done;
  std::string name;
  int64_t version = 0;
  std::string value;
  std::string failure;  // Instead of a value.
  int64_t lifetime_ms = 0;
  std::string signing_scope;  // If set, the value is an encoded AwsKey.
};
// The secret access key itself stays in the server.
struct AwsKey {
  std::string key_id;
  std::string signing_key;
  std::string session_token;
};

// It holds placeholders in place of tokens.
struct TokenReply {
  static constexpr uint8_t kOp = 8;
  using Reply = Done;
  uint64_t id = 0;
  uint16_t status = 0;  // Zero if the request is refused. The body then says why.
  std::string content_type;
  std::string body;
};

}  // namespace space::gateway
