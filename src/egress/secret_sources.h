// The user's own stores of secrets. Only the operator's config defines them.
#pragma once

#include <map>

#include "egress/vault_client.h"
#include "store/secret_table.h"

namespace space::egress {

struct SecretSource {
  std::string org;
  std::vector<policy::Destination> hosts;  // Where its secrets may ever go.
  Duration refresh = 60s;
  std::string folder;
  std::optional<VaultAddress> vault;
  std::string mount = "secret";
  std::string token_file;
  std::string vault_namespace;
};
using SourceMap = std::map<std::string, SecretSource>;

// The files and folders that the launcher must be able to open, in the order of `sources`.
std::vector<launcher::SecretPlace> PlacesOf(const SourceMap& sources);

// The text of a file in one of the launcher's places.
Async<std::string> ReadOperatorFile(jail::Jails* jails, uint32_t place, std::string name = "");

class SecretSources {
 public:
  SecretSources(SourceMap sources, jail::Jails* jails, DialerKeeper* dialer, UpstreamRoots* roots)
      : sources_(std::move(sources)), jails_(jails), vault_(dialer, roots) {}

  // Returns the secret's source, if the organisation may use it for this path and these hosts.
  Result<const SecretSource*> Check(std::string_view org_name, const Secret& secret) const;
  // The secret must have passed Check.
  Async<std::string> Fetch(SecretReference reference);
  void KeepTokensAlive(TaskGroup* tasks);

 private:
  VaultAccess VaultOf(const std::string& name);
  Async<std::string> ReadPlace(std::string source, std::string name);
  Async<std::string> AskVault(const SecretSource* source, SecretReference reference);

  SourceMap sources_;
  jail::Jails* jails_;
  VaultClient vault_;
};

}  // namespace space::egress
