#pragma once

#include "base/fd.h"

namespace space::launcher {

// A process that is doing a slow step for the launcher. `report` hangs up once the step has ended,
// and reading its outcome no longer blocks.
struct Child {
  int pid = 0;
  Fd report;
};

}  // namespace space::launcher
