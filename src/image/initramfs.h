#pragma once

#include <string>

#include "base/result.h"

namespace space::image {

// A cpio archive with the agent as /init and the modules in /modules. The same files always give
// the same bytes.
Result<std::string> PackInitramfs(const std::string& agent, const std::string& module_directory);

}  // namespace space::image
