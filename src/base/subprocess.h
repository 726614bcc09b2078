// Blocking helpers for running the host's programs.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace space {

struct SubprocessOptions {
  int out = 2;
  int err = 2;
  bool new_session = false;
};

// The absolute path of a program, searched on PATH if its name has no slash.
Result<std::string> FindProgram(const std::string& name);
Result<std::string> OwnExecutable();
// Whether the program at `path` loads shared libraries.
Result<bool> IsDynamicallyLinked(const std::string& path);

// Starts `argv` with no input and no other descriptors, and returns its pid.
Result<int> StartSubprocess(const std::vector<std::string>& argv, SubprocessOptions options);
// Fails unless it exits with 0.
Result<> WaitForSubprocess(int pid);
// Runs `argv` and returns its standard output.
Result<std::string> CaptureOutput(const std::vector<std::string>& argv, size_t limit);

// "exited with status 1" or "was killed by signal 9", from a wait status.
std::string DescribeExit(int status);

}  // namespace space
