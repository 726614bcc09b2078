// What the server and the gateways can ask of the dialer, over io/link.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "policy/lookups.h"
#include "policy/policy.h"

namespace space::dialer {

// Increase this when a message here or in gateway/common/protocol.h changes, or a struct inside one
// does.
inline constexpr uint32_t kProtocolVersion = 5;

// An upgrade can replace space-net under a running server, and it must not then misread a policy.
inline Result<> CheckVersion(uint32_t version) {
  if (version == kProtocolVersion) return Ok();
  return MakeError(ErrorKind::kUnsupported, "space-net is of another release; restart the server");
}

struct Done {};

// ---- From the server ----

struct Proxy {
  std::string host;
  uint16_t port = 0;
  std::string credentials;  // "user:password", or empty.
};

// The server's first message.
struct Settings {
  static constexpr uint8_t kOp = 1;
  using Reply = Done;
  uint32_t version = kProtocolVersion;
  std::vector<policy::Range> reachable_private;
  std::vector<policy::Endpoint> resolvers;  // None: the host's.
  std::optional<Proxy> proxy;
  bool proxy_resolves = false;
  uint16_t api_port = 0;
  std::vector<policy::Range> extra_private;
};

// Sets a sandbox's policy, which is the first descriptor. A second is the link to its gateway, and
// replaces any earlier one. The dialer forgets the sandbox when that link closes.
struct Admit {
  static constexpr uint8_t kOp = 2;
  using Reply = Done;
  std::string vm;
};

// Connects to one of the operator's own services, with no checks. The reply carries the socket.
struct DialForServer {
  static constexpr uint8_t kOp = 3;
  using Reply = Done;
  std::string host;
  uint16_t port = 0;
  // A user named the host, so it gets the checks and the proxy of a sandbox with an open network.
  bool for_user = false;
};

// In a cluster, the time at which all traffic is cut, unless another Lease comes. Gateways get it
// too. It is a point on the host's monotonic clock, so a late message cannot extend the lease.
struct Lease {
  static constexpr uint8_t kOp = 7;
  using Reply = Done;
  int64_t end_ns = 0;

  static Lease Until(Deadline end) { return {end.time_since_epoch() / 1ns}; }
  Deadline end() const { return Deadline(std::chrono::nanoseconds(end_ns)); }
};
inline constexpr std::string_view kLeaseRule = "lease";

// A person has allowed one attempt. For a short while, the sandbox may connect there, unless a rule
// denies it.
struct Approve {
  static constexpr uint8_t kOp = 20;
  using Reply = Done;
  std::string vm;
  std::string host;  // A canonical name or address.
  uint16_t port = 0;
};

// ---- From a gateway ----

struct Dialled {
  std::string refused_by;                  // A rule. If empty, the reply carries the socket.
  std::optional<policy::Address> address;  // Unknown if a proxy resolved the name.
};
struct Dial {
  static constexpr uint8_t kOp = 4;
  using Reply = Dialled;
  std::string name;
  policy::Address address;  // If there is no name.
  uint16_t port = 0;
  bool udp = false;
};

struct Records {
  std::string refused_by;  // A rule.
  std::string reply;       // The resolver's message. Empty if there is no such record.
};
struct LookUp {
  static constexpr uint8_t kOp = 21;
  using Reply = Records;
  std::string name;
  policy::RecordType type = policy::RecordType::kTxt;
};

// Refused by "private" unless the address is a public one. Nothing is sent, and no socket returned.
struct CheckPublic {
  static constexpr uint8_t kOp = 22;
  using Reply = Dialled;
  policy::Address address;
  uint16_t port = 0;
};

}  // namespace space::dialer
