#pragma once

#include <string>

#include "base/result.h"

namespace space::cli {

// Downloads the pinned release and installs it if its archive has the right digest. `releases` is a
// mirror of the official download folder, and `sha256` another digest than the official archive's.
// Either may be empty. Returns the program's path.
Result<std::string> InstallFirecracker(std::string releases, std::string_view sha256);

}  // namespace space::cli
