// The data keys that encrypt organisations' snapshots and environments. A data key is stored only
// wrapped, and is in memory only while an operation uses it.
#pragma once

#include <map>

#include "keys/key_provider.h"
#include "model/records.h"
#include "runtime/snapshots.h"
#include "store/data_key_table.h"
#include "store/key_table.h"

namespace space::keys {

// From the config. With both a file and Vault, Vault wraps and the file only unwraps old keys.
struct KeySource {
  std::string file;
  std::optional<egress::VaultAddress> vault;
  std::string token_file;
  std::string mount = "transit";
  std::string name;
  std::string vault_namespace;
};
// By the organisation's name.
using KeySources = std::map<std::string, KeySource>;

// Appends the files of `sources` that the launcher must be able to open.
std::vector<launcher::SecretPlace> AddPlaces(std::vector<launcher::SecretPlace> places,
                                             const KeySources& sources);

struct KeyStatus {
  std::string provider;
  std::optional<store::WrappedKey> wrapped;  // None until it is first needed.
  std::string fault;                         // Why it cannot be unwrapped now, if so.
};

// Any failure of an organisation's own key is kForbidden, with the reason "key_unavailable".
class DataKeys {
 public:
  struct Options {
    KeySources sources;
    uint32_t first_place = 0;  // Where AddPlaces began.
    std::string directory;     // For the key files of organisations with no source.
    std::string shared_key;    // In a cluster, it takes the place of those files.
  };

  DataKeys(db::Database* database, jail::Jails* jails, egress::VaultClient vault, Options options)
      : table_(database),
        orgs_(database),
        jails_(jails),
        vault_(vault),
        options_(std::move(options)) {}

  // Call this first. It refuses a source for an unknown organisation, which would protect nothing.
  Async<> Open();
  void KeepTokensAlive(TaskGroup* tasks);

  // Creates the data key on first use.
  Async<std::string> Get(OrgId org);
  // What is needed to read that snapshot of the organisation, or to write another.
  Async<runtime::SnapshotRef> Unlock(OrgId org, std::string manifest);
  // Whether the organisation's data key, if it has one, can be unwrapped.
  Async<> Check(OrgId org);
  // Wraps the data key with the provider's current key. No data is rewritten.
  Async<> Rewrap(OrgId org);
  Async<KeyStatus> Status(OrgId org);
  bool HasSource(const std::string& org_name) const { return options_.sources.contains(org_name); }
  // For an organisation that is being deleted: removes the key file that was made for it.
  Async<> Destroy(OrgId org);

  // Records hold a sandbox's environment sealed: as one variable, under a name that no real one
  // can have. An empty environment stays as it is, and one that is not sealed opens as it is.
  //
  // So that no create waits for Vault, these use a key that is derived from the data key, opens
  // nothing else, and stays in memory until the data key is found to be unavailable.
  static bool IsSealed(const Environment& env);
  Async<Environment> SealEnvironment(OrgId org, Environment env);
  Async<Environment> OpenEnvironment(OrgId org, Environment env);
  // Drops derived keys whose data key is unavailable. An idle organisation would keep them.
  Task<> RecheckEnvironmentKeys();

 private:
  struct Providers {
    std::unique_ptr<KeyProvider> vault;
    std::unique_ptr<KeyProvider> file;
    std::unique_ptr<KeyProvider> own_file;
  };

  // `place` is 0 for the source's key file, and 1 for its token's.
  ReadText ReaderOf(KeySources::const_iterator source, uint32_t place) const;
  egress::VaultAccess VaultOf(KeySources::const_iterator source) const;
  Async<Providers> ProvidersOf(OrgId org);
  std::string OwnFileOf(const OrgId& org) const;
  Async<std::string> Unwrap(OrgId org, std::string wrapped);
  Async<> WrapAndSave(OrgId org, std::string key, bool is_new);
  Async<std::string> EnvironmentKey(OrgId org);

  store::DataKeyTable table_;
  store::KeyTable orgs_;
  jail::Jails* jails_;
  egress::VaultClient vault_;
  Options options_;
  Semaphore changing_{1};
  std::map<OrgId, std::string> environment_keys_;
};

}  // namespace space::keys
