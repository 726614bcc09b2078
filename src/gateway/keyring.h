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
  std::string placeholder;  // The text to replace. If empty, a rule sets the whole header.
  std::string prefix;
  // The request's method and path, if a rule sets the header.
  std::string method;
  std::string path;
  bool continues = false;  // Append to the value that the previous use set.

  bool operator==(const SecretUse&) const = default;
};

class Keyring {
 public:
  // `wants` is notified when there is something for TakeWants.
  explicit Keyring(Condition* wants) : wants_(wants) {}

  void Configure(Settings& settings);

  // The secrets that `request` needs, assuming that it goes to this host over verified TLS.
  Result<std::vector<SecretUse>> FindUses(const Head& request, const std::string& host,
                                          uint16_t port) const;
  // Asks the server for the values that are missing or expired, and waits for them.
  Async<> Obtain(std::vector<SecretUse> uses);
  // Puts the secrets into `request`. Fails unless every use is still allowed and has its value.
  Result<> Inject(const std::vector<SecretUse>& uses, const std::string& host, uint16_t port,
                  Head* request) const;
  bool MayGo(const SecretUse& use, const std::string& host, uint16_t port) const;
  // A redactor for every secret that this host may have been sent.
  Redactor RedactorFor(const std::string& host) const;

  std::vector<std::string> TakeWants();
  void Supply(SupplySecret supply);

 private:
  struct Held {
    Secret secret;
    std::shared_ptr<const Patterns> echoes;
    Deadline fresh_until;
    Deadline asked_until;  // Until then, the server may still answer the last request.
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
