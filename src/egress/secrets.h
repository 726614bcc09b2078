// Storing secrets. Their values leave only for gateways.
#pragma once

#include "egress/secret_sources.h"
#include "egress/token_keeper.h"
#include "store/key_table.h"

namespace space::egress {

struct SecretChange {
  std::optional<std::string> value;
  std::optional<SecretReference> reference;
  policy::Scope scope;  // What is empty stays as it is, or takes its default.
  std::optional<std::map<std::string, std::string>> labels;
  // For any other kind, `value` is a JSON object that ReadCredential accepts.
  policy::SecretKind kind = policy::SecretKind::kValue;
  std::vector<policy::Place> emptied;             // The lists of the scope that become empty.
  std::optional<std::string> placeholder_prefix;  // Empty for the usual one.

  // kNewUnbound makes one that needs no hosts, and is kConflict if the name is taken.
  enum class Target : uint8_t { kAny, kNewUnbound, kExisting };
  Target target = Target::kAny;
  // Gets the secret that would be replaced, and can refuse. No other change comes in between.
  std::function<Result<>(const std::optional<Secret>&)> precondition;
};

class Secrets {
 public:
  // `key` has 32 bytes.
  Secrets(db::Database* database, std::string key, SecretSources* sources)
      : table_(database), orgs_(database), key_(std::move(key)), sources_(sources) {}

  // With neither a value nor a reference, it can only narrow the scope.
  Async<Secret> Put(OrgId org, std::string name, SecretChange change);
  Async<Secret> Get(OrgId org, std::string name);
  Async<std::vector<Secret>> List(OrgId org, std::string after, size_t limit) {
    return table_.List(std::move(org), std::move(after), limit);
  }
  Async<> Delete(OrgId org, std::string name);

  // Nothing if it is deleted, or cannot be decrypted.
  Async<std::optional<gateway::Secret>> ForGateway(OrgId org, std::string name);
  // The secret's kind is not kValue.
  Result<OpenedSecret> OpenCredential(Secret secret) const;
  // Fails unless the secret refers to a source that it may use.
  Async<const SecretSource*> SourceOf(Secret secret);

 private:
  Async<Secret> TryToPut(OrgId org, std::string name, SecretChange change);
  Result<std::string> Open(const Secret& secret) const;
  bool KeepsTokens(const Secret& earlier, const Secret& next) const;

  store::SecretTable table_;
  store::KeyTable orgs_;
  std::string key_;
  SecretSources* sources_;
  Semaphore changing_{1};
};

}  // namespace space::egress
