// The registry logins that the user has already made with Docker, Podman or similar tools.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace space::cli {

// What a build may pull from. Logins for other registries stay on this machine, and their helpers
// are not run.
struct RegistryUse {
  std::string text;  // A registry counts if this names it.
  bool default_registry = false;
};
RegistryUse UseOfImage(const std::string& reference);

struct RegistryLogins {
  json::array credentials;  // A build's `registry_credentials`.
  // Why a login that counts was left out. A public image does not need it, so this is no error.
  std::vector<std::string> remarks;
};

// Where logins may be, in order of precedence.
std::vector<std::string> LoginFiles();
// Blocks while credential helpers run, for up to two minutes each. A missing file is skipped.
RegistryLogins FindRegistryLogins(const std::vector<std::string>& files, const RegistryUse& use);

}  // namespace space::cli
