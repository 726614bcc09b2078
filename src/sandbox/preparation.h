// What is done to a guest before a user gets it.
#pragma once

#include "store/records.h"
#include "tls/authority.h"
#include "vmm/vmm.h"

namespace space::sandbox {

// Has the guest trust the root that its gateway's certificates come from.
Async<> InstallRoot(vmm::GuestChannel* guest, tls::Authority root);

// Runs the programs that users most often start first. Before a snapshot, that puts their files in
// the memory that all clones share. In an emulated clone, it has their code translated.
Async<> WarmUp(vmm::GuestChannel* guest);

// Gives a clone fresh entropy, the host's time and the sandbox's name and environment.
Async<> Identify(vmm::GuestChannel* guest, SandboxId id, Environment env, Duration patience);

}  // namespace space::sandbox
