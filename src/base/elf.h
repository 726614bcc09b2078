#pragma once

#include <string>

#include "base/result.h"

namespace space {

// Whether the program at `path` loads shared libraries.
Result<bool> IsDynamicallyLinked(const std::string& path);

}  // namespace space
