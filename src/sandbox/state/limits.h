// How much a sandbox can have of what its user names.
#pragma once

#include "model/records.h"

namespace space::sandbox {

Result<> CheckEnvironmentSize(const Environment& env);
Result<> CheckMetadataSize(const Metadata& metadata);
// Also that the guest's kernel could take all of it.
Result<> CheckImageConfig(const ImageConfig& config, const std::optional<Startup>& startup);

}  // namespace space::sandbox
