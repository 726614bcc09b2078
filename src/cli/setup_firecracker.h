#pragma once

#include <string>

#include "base/result.h"

namespace space::cli {

// Where InstallFirecracker puts the program.
std::string InstalledFirecracker();

// Downloads the pinned release and installs it if it matches its published checksum. `releases`
// is a mirror of the official download folder, or empty.
Result<> InstallFirecracker(std::string releases);

}  // namespace space::cli
