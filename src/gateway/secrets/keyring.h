// One sandbox's secrets, and where each may go.
#pragma once

#include <map>
#include <set>

#include "gateway/secrets/aws_request.h"
#include "gateway/secrets/redactor.h"
#include "gateway/secrets/swaps.h"
#include "io/task.h"

namespace space::gateway {

// One secret in one place of a request.
struct SecretUse {
  std::string secret;       // Empty for a piece of host_headers that is only text.
  std::string name;         // Of the header, or as the scope's list for `place` has it.
  std::string placeholder;  // The text to replace. If empty, a rule sets the whole header.
  std::string prefix;
  // The request's method and path, if a rule sets the header.
  std::string method;
  std::string path;
  bool continues = false;  // Append to the value that the previous use set.
  policy::Place place = policy::Place::kHeader;
  std::string signing_scope;  // If set, the secret signs the request, with the key for this scope.

  bool operator==(const SecretUse&) const = default;
};

// Each function that takes a host assumes that the request goes there over verified TLS.
class Keyring {
 public:
  // `wants` is notified when there is something for TakeWants.
  explicit Keyring(Condition* wants) : wants_(wants) {}

  void Configure(Settings& settings);
  bool empty() const { return placeholders_.empty() && rules_.empty() && host_headers_.empty(); }
  // With those of logins.
  const std::vector<policy::Placeholder>& placeholders() const { return placeholders_; }
  // Null if it is deleted.
  const Secret* Find(const std::string& name) const;

  bool HasFieldsFor(const std::string& host, uint16_t port) const;
  // The secrets that `request` needs, other than for a signature. `body` is whole, or empty.
  Result<std::vector<SecretUse>> FindUses(const Head& request, const std::string& host,
                                          uint16_t port, std::string_view body = "") const;
  struct Signature {
    AwsRequest request;
    SecretUse use;  // The caller sets its signing_scope.
    std::vector<std::string> services;
  };
  // Set if the request is signed with a placeholder that may go to this host.
  std::optional<Signature> FindSignature(const Head& request, const std::string& host,
                                         uint16_t port) const;
  struct TokenEndpoint {
    std::string secret;
    std::string placeholder;
    bool takes_login = false;
    bool is_exact = false;  // Otherwise the server may only take the request's path for it.
  };
  // One for each placeholder whose secret's token endpoint the request may reach.
  std::vector<TokenEndpoint> TokenEndpointsAt(const Head& request, const std::string& host,
                                              uint16_t port) const;

  // Asks the server for the values that are missing or expired, and waits for them.
  Async<> Obtain(std::vector<SecretUse> uses);
  // Puts the secrets into `request` and `body`, which only a field needs. Fails unless every use is
  // still allowed and has its value. It does not sign.
  Result<> Inject(const std::vector<SecretUse>& uses, const std::string& host, uint16_t port,
                  Head* request, std::string* body = nullptr) const;
  Result<AwsKey> KeyFor(const SecretUse& use) const;
  bool MayGo(const SecretUse& use, const std::string& host, uint16_t port) const;
  // A redactor for every secret that this host may have been sent. A secret that could be an
  // ordinary word is left out, unless it is among `uses`.
  Redactor RedactorFor(const std::string& host, const std::vector<SecretUse>& uses = {}) const;

  // The host answered 401, so a short-lived token among these may have been revoked.
  void NoteRejected(const std::vector<SecretUse>& uses);
  // The server may now have another token for this secret.
  void Expire(const std::string& name);
  std::vector<Want> TakeWants();
  void Supply(SupplySecret supply);

 private:
  struct Value {
    std::string text;
    Deadline fresh_until;
    Deadline asked_until;  // Until then, the server may still answer the last request.
    std::string failure;
    uint64_t answers = 0;
    std::string rejected;  // See Want.
  };
  struct Held {
    Secret secret;
    std::map<std::string, Value> values;  // By signing scope, which is empty for all but AWS.
    std::shared_ptr<const Patterns> echoes;
  };

  const policy::HostHeaders* HeadersFor(const std::string& host, uint16_t port) const;
  Result<> AddRuleUses(const Head& request, const std::string& host, uint16_t port,
                       std::vector<SecretUse>* uses) const;
  // Empty if it is not known.
  std::string_view ValueOf(const SecretUse& use) const;

  Condition* wants_;
  std::vector<policy::Placeholder> placeholders_;
  std::vector<policy::HeaderRule> rules_;
  std::vector<policy::HostHeaders> host_headers_;
  std::map<std::string, Held> held_;
  std::set<Want> wanted_;
  Condition changed_;
};

}  // namespace space::gateway
