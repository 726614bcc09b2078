// Limits on the size of a sandbox's environment, metadata and image configuration.
#pragma once

#include "model/records.h"

namespace space::sandbox {

Result<> CheckEnvironmentSize(const Environment& env);
Result<> CheckMetadataSize(const Metadata& metadata);
// Also checks that the guest's kernel could take all of it.
Result<> CheckImageConfig(const ImageConfig& config, const std::optional<Startup>& startup);

}  // namespace space::sandbox
