// One sandbox's secrets, and putting them into its requests.
#pragma once

#include <map>
#include <set>

#include "gateway/head.h"
#include "gateway/protocol.h"
#include "gateway/redactor.h"
#include "io/task.h"

namespace space::gateway {

// One secret in one header of a request.
struct SecretUse {
  std::string secret;  // Empty for a piece of host_headers that is only text.
  std::string header;
  std::string placeholder;  // What it replaces. If empty, a rule sets the header.
  std::string prefix;
  // Of the request, if a rule sets the header.
  std::string method;
  std::string path;
  bool continues = false;  // It follows what the use before it has set.

  bool operator==(const SecretUse&) const = default;
};

class Keyring {
 public:
  // `wants` is notified when there is something for TakeWants.
  explicit Keyring(Condition* wants) : wants_(wants) {}

  void Configure(Settings& settings);

  // What a request calls for, if it goes over verified TLS to this host.
  Result<std::vector<SecretUse>> FindUses(const Head& request, const std::string& host,
                                          uint16_t port) const;
  // Has the server fetch those values that are missing or old.
  Async<> Obtain(std::vector<SecretUse> uses);
  // Fails unless each is still allowed, and has its value.
  Result<> Inject(const std::vector<SecretUse>& uses, const std::string& host, uint16_t port,
                  Head* request) const;
  bool MayGo(const SecretUse& use, const std::string& host, uint16_t port) const;
  // For the secrets that this host may have been sent.
  Redactor RedactorFor(const std::string& host) const;

  std::vector<std::string> TakeWants();
  void Supply(SupplySecret supply);

 private:
  struct Held {
    Secret secret;
    std::shared_ptr<const Patterns> echoes;
    Deadline fresh_until;
    Deadline asked_until;  // Until then, an answer may still come.
    std::string failure;
    uint64_t answers = 0;
  };

  const policy::HostHeaders* HeadersFor(const std::string& host, uint16_t port) const;

  Condition* wants_;
  std::vector<policy::Placeholder> placeholders_;
  std::vector<policy::HeaderRule> rules_;
  std::vector<policy::HostHeaders> host_headers_;
  std::map<std::string, Held> held_;
  std::set<std::string> wanted_;
  Condition changed_;
};

}  // namespace space::gateway
