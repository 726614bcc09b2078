// E2B's build steps, as a Dockerfile.
#pragma once

#include "base/json.h"
#include "image/build_spec.h"

namespace space::api::e2b {

// Clients name the files of a COPY by a hash of their own. It is safe as a file's name.
bool IsFilesHash(std::string_view hash);

// Each input has its hash as its folder, and no archive yet. `nonce` must be new for each build:
// it keeps a forced step, and those after it, out of the cache.
Result<image::BuildSpec> ParseBuild(const json::object& body, std::string_view nonce);

}  // namespace space::api::e2b
