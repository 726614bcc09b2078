#pragma once

#include <string>

#include "base/result.h"

namespace space::launcher {

// The system calls that a VMM may make, compiled to BPF. All others fail with ENOSYS. The VMM adds
// its own filter once it runs.
Result<std::string> CompileVmmFilter(bool makes_unix_sockets);

Result<> InstallFilter(const std::string& program);

}  // namespace space::launcher
