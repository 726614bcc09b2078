// The network namespace of a VM. It has no uplink: its only link is the guest's tap, and nftables
// hands what comes from the guest's own address to sockets that a gateway holds. All else is
// dropped. Where no gateway holds them, the kernel refuses the guest's connections.
#pragma once

#include <vector>

#include "launcher/child.h"

namespace space::launcher {

// These two take the VMM's pidfd, and fork a child from which AwaitFiles gets the sockets. The
// caller must have one thread.

// Sets the namespace up, unless it is already. Makes a socket that receives all of the guest's
// UDP, and a raw one, connected to the guest, that takes whole IP packets. What exceeds
// `mib_per_s` in either direction is dropped, unless that is zero.
Result<Child> OpenDatagramSockets(const Fd& vmm, uint64_t mib_per_s);
// Makes a socket that accepts all of the guest's TCP. Its connections' local address is the one
// that the guest asked for.
Result<Child> OpenStreamSocket(const Fd& vmm);

// Sets up a namespace and throws it away, to see whether this host can.
Result<> TryNetwork();

// Makes the tap in the caller's new namespace. Frames go nowhere until OpenDatagramSockets runs.
Result<Fd> MakeTap();

}  // namespace space::launcher
