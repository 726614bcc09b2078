// Naming templates and runtimes.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace space::sandbox {

inline constexpr std::string_view kBaseTemplate = "base";

// `reference` is "name", "name:tag" or "name@sha256:" with 12 to 64 digits of the digest.
// "seed" is another name for "base".
Result<> CheckTemplate(std::string_view reference, std::string_view base_digest);

// Refuses a runtime other than the host's own, unless the operator allows a substitute.
Result<> CheckRuntime(std::string_view requested, std::string_view available, bool substitute);

}  // namespace space::sandbox
