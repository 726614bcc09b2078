// A sandbox's rules, in the one form that every API dialect compiles to: the first that matches
// decides. The gateway and the dialer each hold a copy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/destination.h"

namespace space::policy {

// The rule of a verdict that no rule of the policy gave.
inline constexpr std::string_view kDefaultRule = "default";
// The rule of an attempt that a person allowed once.
inline constexpr std::string_view kAskRule = "ask";

inline bool IsWebPort(uint16_t port) { return port == 80 || port == 443; }

// What is known of the traffic.
enum class Traffic : uint8_t {
  kRequest,    // One HTTP request, with its method and path.
  kUnreadTls,  // TLS that is not terminated.
  kOther,      // TCP that is not HTTP.
  kUdp,
  kUndecided,  // Anything over TCP that may yet be allowed. With port 0, on any port.
};

struct Attempt {
  std::string name;
  std::optional<Address> address;
  uint16_t port = 0;
  Traffic traffic = Traffic::kUndecided;
  std::string method;
  std::string path;
  bool approved = false;  // A person allowed it once. That counts only where no rule decides.
};

struct Verdict {
  bool allow = false;
  std::string rule;
  bool by_name = false;  // The host looks the name up. Otherwise it dials the guest's address.
};

struct Rule {
  std::string id;
  bool allow = false;
  Destination to;
};

enum class Interception : uint8_t {
  kNever,
  kToExplain,  // Only TLS that is denied, so that the client learns why.
  kAlways,
};

struct Policy {
  std::vector<Rule> rules;
  bool default_allow = false;
  Interception interception = Interception::kNever;
  std::vector<Destination> exemptions;
  std::vector<Destination> intercepted;  // Names whose TLS is terminated, whatever `interception`.
  bool resets = false;  // Reset a request that cannot go through, instead of sending the reason.
  int64_t ask_ms = 0;   // How long what no rule covers waits for a person. With 0, nobody is asked.

  bool AllowsAnything() const;
  bool DeniesAddresses() const;
  bool ReadsRequests() const;
  bool IsExempt(const Attempt& attempt) const;
  // Whether TLS with this server name is terminated.
  bool Terminates(const Attempt& asked) const;

  // Decides a guest's attempt. The guest's address counts only if there is no name, or an address
  // rule allows it. An allowed name must also pass Decide, with the address that the host resolves.
  Verdict Route(const Attempt& asked) const;
  // The first matching rule. Rules for a name or an address that the attempt lacks are skipped.
  Verdict Decide(const Attempt& attempt) const;
};

}  // namespace space::policy
