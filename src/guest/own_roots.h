// Gives the gateway's root to the programs that read neither the system's roots nor a variable:
// Java, Python's certifi, Chromium and conda's tools. They can be installed anywhere and at any
// time, so each gets it as it starts.
#pragma once

#include <string>

#include "base/result.h"

namespace space::guest {

// From now on, the first start of each program on the root file system waits for a look at its
// path. The kernel then skips that file, unless it is one of those above.
Result<> WatchProgramStarts();

}  // namespace space::guest
