// The system calls that each kind of jailed process may make. All others fail with ENOSYS.
#pragma once

#include <string>

#include "base/fd.h"

namespace space::launcher {

// Each is compiled to BPF. A VMM adds its own filter once it runs.
//
// With `fakes_fallocate`, that call does nothing and succeeds. Such a VMM must offer its guest
// neither discard nor write-zeroes, or blocks that the guest has zeroed would keep their data.
Result<std::string> CompileVmmFilter(bool makes_unix_sockets, bool fakes_fallocate,
                                     bool makes_userfaultfd);
Result<std::string> CompileGatewayFilter();
Result<std::string> CompileDialerFilter();
Result<std::string> CompileDiskServerFilter();

Result<> InstallFilter(const std::string& program);
// From now on, each call that gives memory to KVM waits for the holder of a descriptor, which is
// sent to `socket`. It fails inside a container that intercepts system calls itself.
Result<> InstallMemoryGate(Fd socket);

// A gateway calls this first. It forbids every system call that names a file, since only loading
// the gateway's libraries needed those.
Result<> GiveUpFiles();

}  // namespace space::launcher
