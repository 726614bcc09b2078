// Makes a guest's clients trust its gateway. docs/reference/trust.md says what each client reads.
#pragma once

#include "model/records.h"
#include "tls/authority.h"
#include "vmm/vmm.h"

namespace space::host {

struct GuestRoots {
  tls::Authority interception;
  std::string public_pem;  // For an image that has no roots of its own.
};

// Gives the guest the root, and has its logins read the sandbox's variables. `built` is null for a
// built-in image. A user's image may keep its bundles elsewhere, have none, or have no space.
Async<> InstallTrust(channel::GuestChannel* guest, const GuestRoots* roots, BuiltImagePtr built);

}  // namespace space::host
