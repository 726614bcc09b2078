// What is done to a guest before a user gets it.
#pragma once

#include "model/records.h"
#include "vmm/vmm.h"

namespace space::host {

inline constexpr Duration kBootTimeout = 3min;

wire::Configure ForGuest(const ImageConfig& config);

// Runs the programs that users most often start first. Before a snapshot, that puts their files in
// the memory that all clones share. In an emulated clone, it has their code translated. An image
// that is not `built_in` need have none of them, but it must have its user. Between programs, it
// stops once `enough`, if that is set.
Async<> WarmUp(channel::GuestChannel* guest, bool built_in, std::function<bool()> enough = nullptr);

// Reads Python's standard library, and the TLS and compression libraries, into the page cache of a
// built-in image's guest. Its clones then share those pages, rather than each reading its own copy.
Async<> CacheCommonFiles(channel::GuestChannel* guest);

// Only root can store the bytecode of what InstallTrust adds to Python. Without that, every start
// of Python would compile it. The image need have no Python.
Async<> CompilePythonHooks(channel::GuestChannel* guest);

// Starts the command, and waits for the ready check to pass for as long as it is `wanted`, if that
// is set. An error quotes their last output.
Async<> RunStartup(channel::GuestChannel* guest, Startup startup, Duration timeout,
                   std::function<bool()> wanted = nullptr);

// Gives a clone fresh entropy, the host's time, and the sandbox's name and environment. `resumed`
// says that the guest comes from a user's snapshot. Commands and logins that begin later get `env`.
Async<> Identify(channel::GuestChannel* guest, SandboxId id, Environment env, bool resumed,
                 Duration timeout);
// The request that Identify sends.
wire::Identify IdentityOf(const SandboxId& id, Environment env, bool resumed);

}  // namespace space::host
