#pragma once

#include <functional>

#include "base/fd.h"

namespace space::launcher {

// A process that is doing a slow step for the launcher. `report` hangs up once the step has ended,
// and reading its outcome no longer blocks.
struct Child {
  int pid = 0;
  Fd report;
};

// Forks a child that runs `make`, and sends back the files that it adds to the list, or its error
// under the heading `action`. The caller must have one thread.
using MakeFiles = std::function<Result<>(std::vector<Fd>*)>;
Result<Child> MakeFilesInChild(std::string_view action, const MakeFiles& make);
// Also reaps the child.
Result<std::vector<Fd>> AwaitFiles(const Child& child);

}  // namespace space::launcher
